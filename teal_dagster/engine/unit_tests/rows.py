"""The rows that a unit test spells out, and their types."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from decimal import Decimal, InvalidOperation
from typing import Any

from sqlglot import exp

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.errors import Place
from teal_dagster.project.findings import mistake
from teal_dagster.project.unit_tests import Rows
from teal_dagster.project.yaml_text import Quoted

_QUERY = re.compile(r"\s*(--|/\*|\(|(select|with|values)[\s(])", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DAY}([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?)?"
#: From narrow to wide.
_LOOKS = {
    re.compile(r"(?i)true|false"): SqlType(Family.BOOLEAN),
    re.compile(rf"{_NUMBER.pattern}([eE][-+]?\d+)?"): SqlType(Family.FLOAT, 64),
    re.compile(_DAY): SqlType(Family.DATE),
    re.compile(_MOMENT): SqlType(Family.TIMESTAMP, 6),
    re.compile(rf"{_MOMENT}(Z|[-+]\d\d(:?\d\d)?)?"): SqlType(Family.TIMESTAMPTZ, 6),
}
TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Table:
    names: list[str]
    #: Each cell is None, text, a list or a mapping.
    rows: list[tuple[Any, ...]]


def is_query(rows: Rows) -> bool:
    return isinstance(rows, str) and bool(_QUERY.match(rows))


def written_table(rows: Rows, place: Place) -> Table:
    if not isinstance(rows, str):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return Table(names, [tuple(row.get(name) for name in names) for row in rows])
    try:
        header, *lines = [line for line in csv.reader(io.StringIO(rows.strip()), strict=True) if line] or [[]]
    except csv.Error as error:
        raise mistake(place, f"The CSV text cannot be read: {error}.") from None
    for number, line in enumerate(lines, 1):
        if len(line) != len(header):
            raise mistake(place, f"Row {number} of the CSV has {len(line)} values, and its header has {len(header)}.")
    return Table([name.strip() for name in header], [tuple(cell or None for cell in line) for line in lines])


def inferred_type(values: Sequence[Any]) -> SqlType | None:
    """Return a type that holds each value exactly, or None if all are NULL."""
    if not (values := [value for value in values if value is not None]):
        return None
    if all(isinstance(value, list) for value in values):
        element = inferred_type([item for value in values for item in value])
        return SqlType(Family.LIST, element=element or SqlType(Family.TEXT))
    if not all(isinstance(value, str) for value in values):
        return SqlType(Family.JSON)
    if any(isinstance(value, Quoted) for value in values):
        return SqlType(Family.TEXT)
    if all(map(_NUMBER.fullmatch, values)):
        parts = [value.lstrip("+-").partition(".") for value in values]
        digits, scale = (max(len(part[side]) for part in parts) for side in (0, 2))
        if not scale and digits <= 18:
            return SqlType(Family.INTEGER, 32 if digits <= 9 else 64)
        return SqlType(Family.DECIMAL, max(18, digits + scale), scale)
    return next((kind for look, kind in _LOOKS.items() if all(map(look.fullmatch, values))), SqlType(Family.TEXT))


def would_round(value: Any, kind: SqlType) -> bool:
    """Tell whether a database might store another value than this one, and say nothing."""
    if isinstance(value, list) and kind.element:
        return any(would_round(item, kind.element) for item in value)
    if not isinstance(value, str):
        return False
    if kind.family is Family.TEXT:
        return kind.size is not None and len(value) > kind.size
    with suppress(InvalidOperation, ValueError):
        if kind.family in (Family.INTEGER, Family.DECIMAL) and kind.size:
            number = Decimal(value)
            limit = 2 ** (kind.size - kind.signed) if kind.family is Family.INTEGER else None
            fraction = f"{number:f}".partition(".")[2].rstrip("0")
            return len(fraction) > kind.scale or bool(limit and not -limit * kind.signed <= number < limit)
        if kind.family is Family.DATE:
            return datetime.fromisoformat(value).time() != time()
        if kind.family is Family.TIMESTAMP:
            moment = datetime.fromisoformat(value)
            return bool(moment.tzinfo) or len(f"{moment:%f}".rstrip("0")) > (kind.size or 0)
    return False


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def literal(session: Session, value: Any, kind: SqlType, zone: tzinfo) -> str:
    """Write a value as text, which the database reads as its column's type."""
    if value is None:
        return "NULL"
    if isinstance(value, list) and kind.element:
        items = [exp.var(literal(session, item, kind.element, zone)) for item in value]
        return session.cast(exp.Array(expressions=items).sql(session.backend.dialect), kind.name)
    if not isinstance(value, str):
        return session.literal(as_json(value))
    with suppress(ValueError):
        if kind.family is Family.TIMESTAMPTZ:
            return session.moment(in_zone(datetime.fromisoformat(value), zone), kind)
        if kind.family is Family.TIMESTAMP and re.fullmatch(_MOMENT, value):
            value = datetime.fromisoformat(value).isoformat(" ")
    # Some databases have integers for booleans.
    is_flag = kind.family in (Family.BOOLEAN, Family.INTEGER)
    return session.literal(TRUTHS.get(value.lower(), value) if is_flag else value)


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    is_bare = type(value) is str and (value in TRUTHS or _NUMBER.fullmatch(value))
    return str(value) if is_bare else json.dumps(value, ensure_ascii=False)
