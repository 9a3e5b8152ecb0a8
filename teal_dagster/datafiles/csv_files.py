"""Reads CSV files as text, and then gives each column its type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from teal_dagster.datafiles.csv_layout import Layout, read_layout, regular_lines
from teal_dagster.datafiles.inference import TextValues, cast_to, infer
from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.sql import FILE_COLUMN, SqlRunner, file_list, literal, quote
from teal_dagster.datafiles.text import TextFiles
from teal_dagster.errors import DatabaseError

#: DuckDB checks only the columns that a query uses.
_EVERY_FIELD = "count(COLUMNS(*))"


def csv_query(database: SqlRunner, texts: TextFiles, files: list[str], options: ReadOptions) -> str:
    layouts = {file: layout for file in files if (layout := read_layout(texts, file, options))}
    if not layouts:
        raise DataFileError(f"{files[0]} is empty, so its columns are not known.")
    escapes: dict[str, str] = {}
    for file, layout in layouts.items():
        if layout.start or not texts.is_plain(file):
            escapes[file] = _save_regular_copy(texts, file, layout, options)
    try:
        return _typed(database, _as_text(texts, layouts, escapes, options), layouts, options)
    except DatabaseError:
        # Outside its strict mode DuckDB drops fields in silence, and inside it takes one kind of line end.
        for file in layouts.keys() - escapes.keys():
            if not _parses(database, _as_text(texts, {file: layouts[file]}, {}, options)):
                escapes[file] = _save_regular_copy(texts, file, layouts[file], options)
    return _typed(database, _as_text(texts, layouts, escapes, options), layouts, options)


def scan_csv(paths: list[str], columns: Mapping[str, str], options: ReadOptions, *more: str) -> str:
    """Return the table function, with nothing left for DuckDB to detect."""
    arguments = [
        file_list(paths),
        f"columns = {{{', '.join(f'{literal(name)}: {literal(kind)}' for name, kind in columns.items())}}}",
        f"header = {options.header}, delim = {literal(options.separator or ',')}, quote = {literal(options.quote)}",
        f"escape = {literal(options.quote if options.escape is None else options.escape)}",
        "auto_detect = false, strict_mode = true, allow_quoted_nulls = false, hive_partitioning = false",
    ]
    return f"read_csv({', '.join([*arguments, *more])})"


def _save_regular_copy(texts: TextFiles, file: str, layout: Layout, options: ReadOptions) -> str:
    """Return the escape: without the option, a backslash for a file that is well formed only with that."""
    errors = []
    for escape in [options.quote, "\\"] if options.escape is None else [options.escape]:
        try:
            texts.save_copy(file, regular_lines(texts, file, layout, replace(options, escape=escape)))
        except DataFileError as error:
            errors.append(error)
            if not any(f"\\{options.quote}" in line for line in texts.lines(file)):
                break
        else:
            return escape
    raise errors[0]


def _as_text(texts: TextFiles, layouts: Mapping[str, Layout], escapes: Mapping[str, str], options: ReadOptions) -> str:
    scans = []
    for (layout, escape), files in groupby(layouts, lambda file: (layouts[file], escapes.get(file, options.escape))):
        dialect = replace(options, separator=layout.separator, escape=escape)
        columns = dict.fromkeys(layout.names, "VARCHAR")
        scan = scan_csv([texts.path(file) for file in files], columns, dialect, f"filename = '{FILE_COLUMN}'")
        scans.append(f"SELECT * FROM {scan}")
    return " UNION ALL BY NAME ".join(scans)


def _parses(database: SqlRunner, query: str) -> bool:
    try:
        database.rows(f"SELECT {_EVERY_FIELD} FROM ({query})")
    except DatabaseError:
        return False
    return True


def _typed(database: SqlRunner, query: str, layouts: Mapping[str, Layout], options: ReadOptions) -> str:
    names: dict[str, str] = {}
    for name in (name for layout in layouts.values() for name in layout.names):
        names.setdefault(name.lower(), name)
    text = "{}" if options.null_value is None else "nullif({}, {})"
    columns = {name: TextValues(text.format(quote(name), literal(options.null_value or ""))) for name in names.values()}
    declared = {name.lower(): cast_to(kind) for name, kind in options.types.items()}
    open_columns = [values for name, values in columns.items() if options.infer_types and name.lower() not in declared]
    inferred = infer(database, query, open_columns, options, also=[_EVERY_FIELD])
    select_list = (
        f"{(declared.get(name.lower()) or inferred.get(values) or str)(values.sql)} AS {quote(name)}"
        for name, values in columns.items()
    )
    return f"SELECT {', '.join(select_list)}, {FILE_COLUMN} FROM ({query})"
