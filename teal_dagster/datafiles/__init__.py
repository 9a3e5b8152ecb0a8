"""Reads CSV, JSON and Parquet files through DuckDB, so that no value is changed by a guess."""
