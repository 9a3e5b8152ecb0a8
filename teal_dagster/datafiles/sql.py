"""What the reader needs of DuckDB."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from typing import Any, Protocol

#: The column that tells which file a row is from.
FILE_COLUMN = "_teal_file"


class SqlRunner(Protocol):
    """A DuckDB session outside a transaction. It raises DatabaseError."""

    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def execute(self, statement: str) -> int: ...


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_list(paths: Iterable[str]) -> str:
    """DuckDB takes every local path for a pattern."""
    return f"[{', '.join(literal(path if '://' in path else glob.escape(path)) for path in paths)}]"


def column_types(database: SqlRunner, query: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in database.rows(f"DESCRIBE {query}")}
