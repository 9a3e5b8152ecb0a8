"""One spelling of a view's definition, before and after it is saved.

DuckDB respells a view as it saves it in the 1.0 format: `text` becomes `VARCHAR`, and joins lose their parentheses.
"""

from __future__ import annotations

import re
from functools import cache

import duckdb

from teal_dagster.backends.duckdb.file import DEFAULT_FORMAT, FORMAT_SETTING

_VIEW = re.compile(r'(CREATE VIEW (?:"[^"]*"|[^"])*? AS )(.*)', re.DOTALL)


@cache
def _serializer() -> duckdb.DuckDBPyConnection:
    """A database of its own, since the serializer follows the connection's setting and not the file's format."""
    return duckdb.connect(config={FORMAT_SETTING: DEFAULT_FORMAT, "threads": 1})


def as_saved(definition: str) -> str:
    if not (parts := _VIEW.fullmatch(definition)):
        return definition
    query = parts[2].replace("'", "''")
    try:
        with _serializer().cursor() as cursor:
            ((saved,),) = cursor.execute(f"SELECT json_deserialize_sql(json_serialize_sql('{query}'))").fetchall()
    except duckdb.Error:
        # That format cannot hold it. At worst, the view then counts as changed.
        return definition
    return f"{parts[1]}{saved};"
