"""Brings rows that DuckDB can read into any database, with the types that a profile declares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from teal_dagster.backends.session import Session, subquery, temporary_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.declared_types import declared_type
from teal_dagster.errors import TealError
from teal_dagster.project.profiles import ColumnProfile
from teal_dagster.project.resolver import Relation

if TYPE_CHECKING:
    from teal_dagster.backends.frames import Frame

_MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


def through_duckdb(target: Session, declared: Sequence[ColumnProfile], read: Callable[[Session], str]) -> str:
    """Return a query for the target. `read` gives one for a DuckDB session, which is the target if it can be."""
    if target.backend.dialect == "duckdb":
        return _typed(target, target, declared, read(target))[0]
    with typed_frame(target, declared, read) as (frame, kinds):
        return load_as_declared(target, frame, kinds)


@contextmanager
def typed_frame(
    target: Session, declared: Sequence[ColumnProfile], read: Callable[[Session], str]
) -> Iterator[tuple[Frame, list[SqlType | None]]]:
    """Give the rows for a target other than DuckDB, and each column's declared type."""
    from teal_dagster.backends.duckdb.python import in_memory

    with in_memory() as duckdb:
        query, kinds = _typed(duckdb, target, declared, read(duckdb))
        view = Relation(None, "_teal_typed")
        duckdb.execute(f"CREATE TEMPORARY VIEW {duckdb.sql(view)} AS {query}")
        with duckdb.export(view, duckdb.columns(view), target.backend.dialect) as frame:
            yield replace(frame, columns=list(map(_as_declared, frame.columns, kinds)), is_at_hand=True), kinds


def load_as_declared(target: Session, frame: Frame, kinds: Sequence[SqlType | None]) -> str:
    table = target.load(temporary_name(), frame)
    terms = (
        f"{cast_as_declared(target, table, stored, kind)} AS {target.quote(stored.name)}"
        for stored, kind in zip(target.columns(table), kinds, strict=True)
    )
    return f"SELECT {', '.join(terms)} FROM {target.sql(table)} AS q"


def _typed(
    duckdb: Session, target: Session, declared: Sequence[ColumnProfile], query: str
) -> tuple[str, list[SqlType | None]]:
    columns = duckdb.describe(query)
    wanted = {named_column(one.name, columns, "columns", one.at("name")).name: _meant(target, one) for one in declared}
    terms = (
        f"{_converted(duckdb, one, wanted[one.name], duckdb is target)} AS {duckdb.quote(one.name)}"
        if one.name in wanted
        else duckdb.quote(one.name)
        for one in columns
    )
    return f"SELECT {', '.join(terms)} FROM {subquery(query)}", [wanted.get(one.name) for one in columns]


def _meant(target: Session, column: ColumnProfile) -> SqlType:
    """MySQL has neither of these types, and stores their values as a transfer does."""
    kind, written = declared_type(target, column), column.type.lower()
    if written in ("timestamptz", "timestamp with time zone"):
        return replace(kind, family=Family.TIMESTAMPTZ)
    return SqlType(Family.BOOLEAN, name=kind.name) if written in ("bool", "boolean") else kind


def cast_as_declared(target: Session, table: Relation, stored: Column, kind: SqlType | None) -> str:
    """Go from the type in which a column arrived to the one that was declared."""
    name = target.quote(stored.name)
    if not kind or kind == stored.type or kind.family is Family.BOOLEAN:
        return f"q.{name}"
    # MySQL can cast to neither, and would lose the collation.
    probe = f"SELECT {target.cast('NULL', kind.name)} AS c"
    if kind.family in (Family.TEXT, Family.UUID) and target.describe(probe)[0].type != kind:
        return f"q.{name}"
    # ClickHouse wraps a date that is out of range around.
    if kind.family in _MOMENTS and target.has_rows(table, f"{target.cast(name, kind.name)} <> {name}"):
        raise TealError(f"The column '{stored.name}' has the type {kind.name}, which cannot hold all its values.")
    return target.cast(f"q.{name}", kind.name)


def _as_declared(column: Column, kind: SqlType | None) -> Column:
    """DuckDB's text has no length."""
    is_text = kind and kind.family is column.type.family is Family.TEXT
    return replace(column, type=kind) if kind and is_text else column


def _converted(duckdb: Session, column: Column, kind: SqlType, is_native: bool) -> str:
    """A cast would round a number, cut text and drop a time of day or an offset in silence."""
    name = duckdb.quote(column.name)
    spelled = kind.name if is_native else duckdb.type_name(kind)
    if not spelled:
        # Wider than any of DuckDB's decimals, so the target parses it.
        return duckdb.as_text(name)
    value = f"TRY(CAST({name} AS {spelled}))"
    unfit = [f"{value} IS NULL"]
    # A float has no exact digits to keep.
    if kind.family is Family.INTEGER or (kind.family is Family.DECIMAL and column.type.family is not Family.FLOAT):
        digits = rf"regexp_extract({duckdb.as_text(name)}, '\.(\d*[1-9])0*$', 1)"
        # The second is for a number with an exponent.
        unfit += [f"length({digits}) > {kind.scale}", f"{_float(duckdb, name)} <> {_float(duckdb, value)}"]
    elif kind.family in _MOMENTS:
        unfit.append(f"TRY(CAST({name} AS TIMESTAMPTZ) <> CAST({value} AS TIMESTAMPTZ))")
    elif kind.family is Family.TEXT and kind.size:
        unfit.append(f"length({value}) > {kind.size}")
    problem = duckdb.literal(f"The column '{column.name}' has the type {kind.name}, which cannot hold the value ")
    refusal = f"error({problem} || {duckdb.as_text(name)})"
    return f"CASE WHEN {name} IS NOT NULL AND ({' OR '.join(unfit)}) THEN {refusal} ELSE {value} END"


def _float(duckdb: Session, value: str) -> str:
    return f"TRY_CAST({duckdb.as_text(value)} AS DOUBLE)"
