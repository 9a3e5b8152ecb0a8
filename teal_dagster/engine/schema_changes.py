"""Fits an incremental's new rows to its stored columns, rounding and dropping nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family
from teal_dagster.engine import advice
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import Relation


@dataclass
class Batch:
    """A model's new rows."""

    session: Session
    query: str
    columns: list[Column]
    _table: Relation | None = None
    _rows: int = 0

    @classmethod
    def of(cls, session: Session, query: str) -> Batch:
        return cls(session, query, session.describe(query))

    def staged(self) -> Relation:
        """Run the query once into a temporary table, for when the rows are needed more than once."""
        if self._table is None:
            self._table, self._rows = self.session.stage(self.query)
            self.query = f"SELECT * FROM {self.session.sql(self._table)}"
        return self._table

    def count(self) -> int:
        self.staged()
        return self._rows

    def select(self, expressions: str) -> str:
        return f"SELECT {expressions} FROM {subquery(self.query)}"


@dataclass
class Fit:
    added: list[Column] = field(default_factory=list)
    retyped: list[Column] = field(default_factory=list)
    #: Columns that hold only NULLs in the batch, of a type that the stored column cannot take.
    blank: list[Column] = field(default_factory=list)


def may_retype(session: Session, stored_columns: Sequence[Column], batch: Batch) -> bool:
    stored = {session.column_key(column.name): column.type for column in stored_columns}
    return not all(stored.get(session.column_key(new.name), new.type).holds(new.type) for new in batch.columns)


def plan_fit(
    draft: Draft,
    model: Model,
    new_columns: Sequence[Column],
    stored_columns: Sequence[Column],
    brings_values: Callable[[str], bool],
) -> Fit:
    """Refuse what would lose history. Writes nothing. `brings_values` tells if a new column is more than NULLs."""
    session = draft.session
    incoming = {session.column_key(column.name): column for column in new_columns}
    result = Fit()
    for stored in stored_columns:
        new = incoming.pop(session.column_key(stored.name), None)
        if new is None:
            keep = f"add `NULL AS {session.backend.spell_stored(stored.name)}` to the query"
            raise _refusal(draft, model, f"The query no longer returns the column '{stored.name}'.", keep)
        if stored.type.holds(new.type):
            continue
        has_values = f"{session.quote(stored.name)} IS NOT NULL"
        wider = stored.type.widened(new.type)
        if wider and wider.family is Family.DECIMAL and wider.size and not session.type_name(wider):
            # The digits after the point are all kept, and a value with too many before it fails the cast.
            wider = replace(wider, size=PORTABLE_DIGITS)
        if wider == stored.type:
            continue
        if not brings_values(stored.name):
            result.blank.append(stored)
        elif wider and (name := session.type_name(wider)):
            result.retyped.append(Column(stored.name, replace(wider, name=name)))
        elif not session.has_rows(draft.relation, has_values):
            result.retyped.append(Column(stored.name, new.type))
        else:
            change = f"The column '{stored.name}' is stored as {stored.type.name}, but the query gives {new.type.name}."
            raise _refusal(draft, model, change, f"cast it to {stored.type.name} in the query, or alter the column")
    result.added = list(incoming.values())
    return result


def fit(draft: Draft, model: Model, batch: Batch, stored_columns: Sequence[Column]) -> Fit:
    session = draft.session

    def brings_values(name: str) -> bool:
        return session.has_rows(batch.staged(), f"{session.quote(name)} IS NOT NULL")

    result = plan_fit(draft, model, batch.columns, stored_columns, brings_values)
    if result.blank:
        nulls = {session.column_key(old.name): session.cast("NULL", old.type.name) for old in result.blank}
        names = [(session.column_key(column.name), session.quote(column.name)) for column in batch.columns]
        batch.query = batch.select(", ".join(f"{nulls.get(key, f'q.{name}')} AS {name}" for key, name in names))
    return result


def discard_advice(draft: Draft, model: Model) -> str:
    rows = draft.session.count(draft.target)
    way = advice.full_refresh(model.name)
    if not model.refreshable:
        way = f"A full refresh leaves this model's rows alone; dropping {draft.target}"
    return f"{way[0].upper()}{way[1:]} would discard the {rows:,} stored row{'s' * (rows != 1)}."


def _refusal(draft: Draft, model: Model, change: str, keep: str) -> TealError:
    return TealError(f"{change} To keep the history, {keep}. {discard_advice(draft, model)}")
