"""Teckel 3.0 pipelines: reading a document, and compiling each output to one DuckDB query."""
