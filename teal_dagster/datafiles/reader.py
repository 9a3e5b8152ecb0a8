"""Turns a path into a DuckDB query for its rows."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from teal_dagster.datafiles.csv_files import csv_query, scan_csv
from teal_dagster.datafiles.inference import TextValues, infer
from teal_dagster.datafiles.json_files import json_query
from teal_dagster.datafiles.listing import folder_values, list_files
from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.parquet_files import parquet_query
from teal_dagster.datafiles.sql import FILE_COLUMN, SqlRunner, column_types, file_list, literal, quote
from teal_dagster.datafiles.text import TextFiles
from teal_dagster.errors import DatabaseError

#: Each file, with the values that its folders give it.
_Listing = Mapping[str, Mapping[str, str | None]]


def read_files(database: SqlRunner, path: str, file_format: str, options: ReadOptions) -> str:
    """Look at every row, and return a query to run in the same session. Raise a DataFileError for a bad file."""

    def listing() -> _Listing:
        return {file: folder_values(file) for file in list_files(database, path, file_format)}

    return _read(database, path, listing, file_format, options)


def _read(
    database: SqlRunner, path: str, listing: Callable[[], _Listing], file_format: str, options: ReadOptions
) -> str:
    with TemporaryDirectory(prefix="teal-dagster-") as scratch:
        texts = TextFiles(database, Path(scratch), options.encoding)
        try:
            files = list(listed := listing())
            if file_format == "parquet":
                query = parquet_query(database, files)
            else:
                query = (csv_query if file_format == "csv" else json_query)(database, texts, files, options)
            folders = {texts.path(file): values for file, values in listed.items()}
            query = _with_folder_columns(database, query, folders, options.infer_types or file_format != "csv")
            if not texts.copies:
                return query
            # The rows must outlast the copies.
            table = f"_teal_read_{uuid.uuid4().hex[:8]}"
            database.execute(f"CREATE TEMPORARY TABLE {table} AS {query}")
        except OSError as error:
            raise DataFileError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from None
        except (DatabaseError, DataFileError) as error:
            # After this come DuckDB's own options, which are not ours.
            message = str(error).split("\nPossible")[0].split("\nTry ")[0].strip()
            for file, copy in reversed(texts.copies.items()):
                message = message.replace(copy, file)
            raise DataFileError(
                message if path.split("*")[0].rstrip("/") in message else f"{path}: {message}"
            ) from None
    return f"SELECT * FROM {table}"


def read_written(
    database: SqlRunner, files: list[str], file_format: str, options: ReadOptions, types: Mapping[str, str] | None
) -> str:
    """Return a query for files that DuckDB wrote, from columns of these types if they are known."""
    if file_format == "parquet":
        return f"SELECT * EXCLUDE ({FILE_COLUMN}) FROM ({parquet_query(database, files)})"
    if not types:
        options = replace(options, infer_types=True, separator=options.separator or ",", skip_lines=0)
        return _read(database, files[0], lambda: {file: {} for file in files}, file_format, options)
    if file_format == "csv":
        return f"SELECT * FROM {scan_csv(files, types, options, f'nullstr = {literal(options.null_value or str())}')}"
    columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items())
    return f"SELECT * FROM read_json({file_list(files)}, columns = {{{columns}}}, hive_partitioning = false)"


def _with_folder_columns(database: SqlRunner, query: str, folders: _Listing, typed: bool) -> str:
    select_list = [f"* EXCLUDE ({FILE_COLUMN})"]
    keys = sorted({key for values in folders.values() for key in values})
    own = {name.lower() for name in column_types(database, query)} if keys else set()
    paths = f"[{', '.join(map(literal, folders))}]"
    for key in (key for key in keys if key.lower() not in own):
        given = [values.get(key) for values in folders.values()]
        texts = f"[{', '.join('NULL' if one is None else literal(one) for one in given)}]::VARCHAR[]"
        column = TextValues("value")
        inferred = infer(database, f"SELECT unnest({texts}) AS value", [column] * typed, ReadOptions())
        value = f"({texts})[list_position({paths}, {FILE_COLUMN})]"
        select_list.append(f"{inferred.get(column, str)(value)} AS {quote(key)}")
    return f"SELECT {', '.join(select_list)} FROM ({query})"
