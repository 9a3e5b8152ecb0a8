"""Tells whether what a query reads is as it was. The defaults cannot tell, so nothing is ever skipped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from teal_dagster.backends.types import Column
from teal_dagster.project.resolver import Relation

#: Up to this size, reading a whole table costs next to nothing.
SMALL_TABLE_ROWS = 100_000


class Queries(Protocol):
    """The side of a session that an inspector sees."""

    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def sql(self, relation: Relation) -> str: ...

    def columns(self, relation: Relation) -> list[Column]: ...

    @property
    def quote(self) -> Callable[[str], str]: ...

    @property
    def literal(self) -> Callable[[str], str]: ...


class Inspector:
    #: Whether `row_digest` takes a small part of the time in which the rows were written.
    digests_quickly: ClassVar[bool] = False
    #: Whether count(*) needs no scan.
    counts_quickly: ClassVar[bool] = True
    #: Whether all views can be read at once, whatever others do to them meanwhile.
    lists_views: ClassVar[bool] = True

    def __init__(self, session: Queries) -> None:
        self.session = session

    def views(self, only: Relation | None = None) -> dict[Relation, str]:
        """Return the definition of each view."""
        return {}

    def can_digest(self, relation: Relation) -> bool:
        """Tell whether it is a table whose rows lie in this database, and can be read without any effect."""
        return False

    def is_small(self, relation: Relation) -> bool:
        return not self.session.rows(f"SELECT 1 FROM {self.session.sql(relation)} LIMIT 1 OFFSET {SMALL_TABLE_ROWS}")

    def row_digest(self, relation: Relation) -> object:
        """Return a value that changes with the table's columns and rows, whatever their order."""
        return None

    def storage_token(self, relation: Relation) -> object:
        """Return a value that changes with every write, where that is quicker to get than `row_digest`."""
        return None

    def functions(self) -> dict[str, bool]:
        """By name in lower case: True for those that depend on their arguments alone, and False for users' own."""
        return {}

    def current_schema(self) -> str | None:
        """Name the schema in which a table is sought first."""
        return None
