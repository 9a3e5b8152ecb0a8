"""Teckel's expression language as DuckDB's SQL. Where its specification is silent, the answers are Spark's."""
