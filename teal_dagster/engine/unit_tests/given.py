"""Stores a unit test's given rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.engine.columns import find_column
from teal_dagster.engine.unit_tests.rows import Table, inferred_type, literal, would_round
from teal_dagster.engine.unit_tests.scratch import Scratch
from teal_dagster.errors import DatabaseError, Place, did_you_mean
from teal_dagster.project.findings import mistake
from teal_dagster.project.resolver import Relation

_ROWS_PER_INSERT = 500


@dataclass(frozen=True)
class Shape:
    """What is known of an input's columns. A type with no name is from another database."""

    columns: list[Column] = field(default_factory=list)
    is_complete: bool = False
    #: Whether the types came from other given rows, and so may give way to a value that they cannot hold.
    is_guess: bool = False


@dataclass
class Given:
    name: str
    place: Place
    shape: Shape
    #: Written rows, or else a query and its columns.
    rows: Table | tuple[str, list[Column]]

    @property
    def names(self) -> list[str]:
        return self.rows.names if isinstance(self.rows, Table) else [column.name for column in self.rows[1]]

    def store(self, scratch: Scratch, used: Mapping[str, SqlType], zone: tzinfo) -> Relation:
        """`used` has the columns that the model takes from it, with the types to fall back on."""
        session = scratch.session
        guesses = [Column(name, kind) for name, kind in used.items()]
        own = [spelled(session, self._column(at, name, guesses)) for at, name in enumerate(self.names)]
        columns = {one.name.lower(): one for one in self.shape.columns} | {one.name.lower(): one for one in own}
        columns |= {one.name.lower(): one for one in guesses if one.name.lower() not in columns}
        # A table needs a column.
        everything = list(columns.values()) or [Column("_teal_none", SqlType(Family.INTEGER, 32))]
        try:
            table = scratch.create([spelled(session, column) for column in everything])
            for source in self._sources(session, own or everything, zone):
                session.execute(f"INSERT INTO {session.sql(table)} ({session.names(own or everything)}) {source}")
        except DatabaseError as error:
            raise mistake(self.place, f"The rows for {self.name} do not fit its columns: {error}") from None
        return table

    def _sources(self, session: Session, columns: Sequence[Column], zone: tzinfo) -> Iterator[str]:
        if not isinstance(self.rows, Table):
            yield f"SELECT * FROM {subquery(self.rows[0])}"
            return
        blank = ", ".join(["NULL"] * len(columns))
        rows = [
            ", ".join(literal(session, cell, one.type, zone) for cell, one in zip(row, columns, strict=False)) or blank
            for row in self.rows.rows
        ]
        for first in range(0, len(rows), _ROWS_PER_INSERT):
            yield f"VALUES ({'), ('.join(rows[first : first + _ROWS_PER_INSERT])})"

    def _column(self, position: int, name: str, guesses: Sequence[Column]) -> Column:
        known = find_column(name, self.shape.columns)
        if not known and self.shape.is_complete:
            names = [column.name for column in self.shape.columns]
            hint = did_you_mean(name, names, f"It has: {', '.join(names)}.")
            raise mistake(self.place, f"{self.name} has no column '{name}'.{hint}")
        fallback = known or find_column(name, guesses) or Column(name, SqlType(Family.TEXT))
        if not isinstance(self.rows, Table):
            return Column(fallback.name, self.rows[1][position].type)
        values = [row[position] for row in self.rows.rows]
        if known and known.type.family is not Family.NULL:
            rounded = [value for value in values if would_round(value, known.type)]
            if not rounded:
                return known
            if not self.shape.is_guess:
                kind = known.type.name or known.type.family.name.lower()
                raise mistake(self.place, f"'{name}' of {self.name} is {kind}, which cannot hold {rounded[0]} exactly.")
            if known.type.family is Family.TEXT:
                return Column(known.name, SqlType(Family.TEXT))
        return Column(fallback.name, inferred_type(values) or fallback.type)


def spelled(session: Session, column: Column) -> Column:
    if column.type.name and column.type.family is not Family.NULL:
        return column
    name = session.type_name(column.type) or session.type_name(SqlType(Family.DECIMAL, PORTABLE_DIGITS, 9))
    return Column(column.name, replace(column.type, name=name or ""))
