"""Brings rows that DuckDB can read into any database, with the types that a profile declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from teal_dagster.backends.session import Session, subquery, temporary_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.declared_types import declared_type
from teal_dagster.errors import TealError
from teal_dagster.project.profiles import ColumnProfile
from teal_dagster.project.resolver import Relation

_MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


def through_duckdb(target: Session, declared: Sequence[ColumnProfile], read: Callable[[Session], str]) -> str:
    """Return a query for the target. `read` gives one for a DuckDB session, which is the target if it can be."""
    from teal_dagster.backends.duckdb.python import in_memory

    with nullcontext(target) if target.backend.dialect == "duckdb" else in_memory() as duckdb:
        columns = duckdb.describe(query := read(duckdb))
        wanted = {
            named_column(one.name, columns, "columns", one.at("name")).name: _meant(target, one) for one in declared
        }
        terms = (
            f"{_converted(duckdb, one, wanted[one.name], duckdb is target)} AS {duckdb.quote(one.name)}"
            if one.name in wanted
            else duckdb.quote(one.name)
            for one in columns
        )
        query = f"SELECT {', '.join(terms)} FROM {subquery(query)}"
        if duckdb is target:
            return query
        view = Relation(None, "_teal_typed")
        duckdb.execute(f"CREATE TEMPORARY VIEW {duckdb.sql(view)} AS {query}")
        with duckdb.export(view, duckdb.columns(view), target.backend.dialect) as frame:
            sent = [_as_declared(one, wanted.get(one.name)) for one in frame.columns]
            table = target.load(temporary_name(), replace(frame, columns=sent))
    terms = (
        f"{cast_as_declared(target, table, stored, wanted.get(one.name))} AS {target.quote(stored.name)}"
        for one, stored in zip(columns, target.columns(table), strict=True)
    )
    return f"SELECT {', '.join(terms)} FROM {target.sql(table)} AS q"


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
