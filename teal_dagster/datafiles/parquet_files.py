"""Reads Parquet files by their columns' names."""

from __future__ import annotations

from teal_dagster.datafiles.options import DataFileError
from teal_dagster.datafiles.sql import FILE_COLUMN, SqlRunner, column_types, file_list, quote


def parquet_query(database: SqlRunner, files: list[str]) -> str:
    if len(files) > 1:
        _require_exact_union(database, files)
    return _scan(files)


def _scan(files: list[str]) -> str:
    options = f"union_by_name = true, hive_partitioning = false, filename = '{FILE_COLUMN}'"
    return f"SELECT * FROM read_parquet({file_list(files)}, {options})"


def _require_exact_union(database: SqlRunner, files: list[str]) -> None:
    """Where files disagree on a column's type, the one that DuckDB picks for all may not hold every value."""
    alike = database.rows(
        "SELECT list(file_name ORDER BY file_name) FROM (SELECT file_name, "
        "list((name, type, converted_type, logical_type, scale, precision) ORDER BY column_id) AS columns "
        f"FROM parquet_schema({file_list(files)}) GROUP BY file_name) GROUP BY columns"
    )
    if len(alike) == 1:
        return
    common = {name.lower(): kind for name, kind in column_types(database, _scan(files)).items()}
    for (group,) in alike:
        for name, own in column_types(database, _scan(group)).items():
            if (wide := common[name.lower()]) == own:
                continue
            value = quote(name)
            changed = f"TRY_CAST(TRY_CAST({value} AS {wide}) AS {own}) IS DISTINCT FROM {value}"
            found = f"SELECT {FILE_COLUMN}, {value}::VARCHAR FROM ({_scan(group)}) WHERE {changed} LIMIT 1"
            for file, example in database.rows(found):
                raise DataFileError(
                    f"{file}: the column '{name}' is {own} here and {wide} with the other files, which would change "
                    f"{example}. Read them as separate inputs, and cast the column."
                )
