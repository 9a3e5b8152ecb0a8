"""Compares a model's rows with the expected ones, as multisets."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.unit_tests.rows import TRUTHS, Table, as_json, in_zone, literal

Row = tuple[str | None, ...]
#: Only the database knows which spellings of these mean the same.
_READ_BY_DATABASE = (Family.TIME, Family.TIMETZ, Family.INTERVAL, Family.UUID, Family.LIST, Family.NESTED, Family.OTHER)


@dataclass(frozen=True)
class Difference:
    columns: list[str] = field(default_factory=list)
    missing: list[Row] = field(default_factory=list)
    unexpected: list[Row] = field(default_factory=list)


def fetch(session: Session, query: str, columns: Sequence[Column]) -> list[Row]:
    texts = ", ".join(session.as_text(f"q.{session.quote(column.name)}") for column in columns)
    return session.rows(f"SELECT {texts} FROM {subquery(query)}")


def compare(session: Session, query: str, columns: Sequence[Column], expected: Table, zone: tzinfo) -> Difference:
    """`columns` are the query's, in the order of the expected ones."""

    def text(value: Any, kind: SqlType) -> str | None:
        if value is not None and kind.family in _READ_BY_DATABASE:
            return str(
                session.value(f"SELECT {session.as_text(session.cast(literal(session, value, kind, zone), kind.name))}")
            )
        return value if value is None or isinstance(value, str) else as_json(value)

    def key(row: Row, *, is_actual: bool) -> tuple[object, ...]:
        zones = (_printed_in(one.type, zone) if is_actual else zone for one in columns)
        return tuple(_value(cell, one.type, at) for cell, one, at in zip(row, columns, zones, strict=True))

    wanted = [tuple(text(cell, one.type) for cell, one in zip(row, columns, strict=True)) for row in expected.rows]
    actual = fetch(session, query, columns)
    wanted_keys, actual_keys = (
        [key(row, is_actual=False) for row in wanted],
        [key(row, is_actual=True) for row in actual],
    )
    return Difference(
        [column.name for column in columns],
        _left_over(wanted, wanted_keys, Counter(actual_keys)),
        _left_over(actual, actual_keys, Counter(wanted_keys)),
    )


def _left_over(rows: Sequence[Row], keys: Sequence[object], others: Counter[Any]) -> list[Row]:
    left = []
    for row, key in zip(rows, keys, strict=True):
        others[key] -= 1
        if others[key] < 0:
            left.append(row)
    return left


def _printed_in(kind: SqlType, zone: tzinfo) -> tzinfo:
    """A type may have a zone of its own."""
    named = kind.family is Family.TIMESTAMPTZ and re.search(r"'(.+)'", kind.name)
    return ZoneInfo(named[1]) if named else zone


def _value(text: str | None, kind: SqlType, zone: tzinfo) -> object:
    """Return what is equal for two spellings of one value. An expected value is never rounded to fit the type."""
    if text is None:
        return None
    with suppress(ArithmeticError, ValueError):
        if kind.family in (Family.BOOLEAN, Family.INTEGER, Family.DECIMAL):
            number = Decimal(TRUTHS.get(text.lower(), text))
            return "NaN" if number.is_nan() else number
        if kind.family is Family.FLOAT:
            # The last digits depend on the order in which a sum was taken.
            return f"{float(text) + 0.0:.{6 if kind.size == 32 else 12}g}"
        if kind.family in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
            nanoseconds = re.search(r"\.\d{6}(\d*[1-9])", text)
            return in_zone(datetime.fromisoformat(text), zone).astimezone(UTC), nanoseconds and nanoseconds[1]
        if kind.family is Family.JSON:
            return json.dumps(json.loads(text), sort_keys=True)
    return text
