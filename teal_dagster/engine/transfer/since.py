"""Asks an upstream only for the rows from the newest one that a model has stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family
from teal_dagster.engine.columns import find_column
from teal_dagster.engine.partitions import moment_type
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.errors import Place, did_you_mean
from teal_dagster.project.findings import mistake
from teal_dagster.project.resolver import Relation

_NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
_MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


def rows_since(rows: Rows, name: str, session: Session, stored: Relation | None, place: Place) -> Rows:
    """`stored` is the model's table in `session`, unless this is a first build."""
    column = _comparable(name, rows.columns, rows.relation, place)
    if not stored:
        return rows
    own = _comparable(name, session.columns(stored), stored, place)
    newest = session.value(f"SELECT {session.as_text(f'max({session.quote(own.name)})')} FROM {session.sql(stored)}")
    if newest is None:
        return rows
    try:
        bound = _number(newest) if column.type.family in _NUMBERS else _moment(newest, rows.session, column, session)
    except (ValueError, InvalidOperation):
        problem = f"The greatest stored '{own.name}', {newest}, cannot be compared with the {column.type.name}"
        raise mistake(place, f"{problem} in {rows.relation}. Store the column as it comes.") from None
    return replace(rows, condition=f"{rows.session.quote(column.name)} >= {bound}")


def _comparable(name: str, columns: Sequence[Column], relation: Relation, place: Place) -> Column:
    if not (column := find_column(name, columns)):
        hint = did_you_mean(name, [one.name for one in columns])
        raise mistake(place, f"'since' names the column '{name}', which {relation} does not have.{hint}")
    # Databases disagree on the order of text.
    if column.type.family not in (*_NUMBERS, *_MOMENTS):
        raise mistake(place, f"'since' needs a number, date or timestamp, and {relation}.{name} is {column.type.name}.")
    return column


def _number(text: str) -> str:
    if not (number := Decimal(text)).is_finite():
        raise ValueError(text)
    return f"{number:f}"


def _moment(text: str, source: Session, column: Column, own: Session) -> str:
    """Digits past the microsecond are cut off, which can only fetch more."""
    moment, kind = datetime.fromisoformat(text), moment_type(column)
    if kind.family is Family.TIMESTAMPTZ and not moment.tzinfo:
        # MySQL and ClickHouse store such a copy in UTC, and print no offset.
        if own.backend.transactional_ddl:
            raise ValueError(text)
        moment = moment.replace(tzinfo=UTC)
    return source.moment(moment, kind)
