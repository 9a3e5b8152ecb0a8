"""PostgreSQL's types in shared terms, and back."""

from __future__ import annotations

import re
from dataclasses import replace

from teal_dagster.backends.types import Family, SqlType

# Within a family, from narrow to wide. Of several names for one type, we write the first.
_TYPES = {
    "boolean": SqlType(Family.BOOLEAN),
    "smallint": SqlType(Family.INTEGER, 16),
    "integer": SqlType(Family.INTEGER, 32),
    "bigint": SqlType(Family.INTEGER, 64),
    "numeric": SqlType(Family.DECIMAL),
    "real": SqlType(Family.FLOAT, 32),
    "double precision": SqlType(Family.FLOAT, 64),
    "text": SqlType(Family.TEXT),
    "character varying": SqlType(Family.TEXT),
    "character": SqlType(Family.TEXT),
    "bpchar": SqlType(Family.TEXT),
    "bytea": SqlType(Family.BINARY),
    "bit varying": SqlType(Family.BITS),
    "bit": SqlType(Family.BITS),
    "date": SqlType(Family.DATE),
    "time without time zone": SqlType(Family.TIME, 6),
    "time with time zone": SqlType(Family.TIMETZ, 6),
    "timestamp without time zone": SqlType(Family.TIMESTAMP, 6),
    "timestamp with time zone": SqlType(Family.TIMESTAMPTZ, 6),
    "interval": SqlType(Family.INTERVAL),
    "uuid": SqlType(Family.UUID),
    "json": SqlType(Family.JSON),
    "jsonb": SqlType(Family.JSON),
}
_MODIFIER = re.compile(r"\((\d+)(?:,(-?\d+))?\)")


def shared_type(name: str) -> SqlType:
    """Read a name from `format_type`."""
    if name.endswith("[]"):
        return SqlType(Family.LIST, element=shared_type(name[:-2]), name=name)
    known = replace(_TYPES.get(_MODIFIER.sub("", name), SqlType(Family.OTHER)), name=name)
    if known.family is Family.OTHER or not (modifier := _MODIFIER.search(name)):
        return known
    return replace(known, size=int(modifier[1]), scale=int(modifier[2] or 0))


def type_name(wanted: SqlType) -> str:
    if wanted.element:
        return f"{type_name(wanted.element)}[]"
    family = {name: one for name, one in _TYPES.items() if one.family is wanted.family}
    if wanted.family is Family.INTEGER:
        return next((name for name, one in family.items() if one.holds(wanted)), None) or type_name(wanted.as_decimal())
    if wanted.family is Family.DECIMAL and wanted.size:
        return f"numeric({wanted.size},{wanted.scale})"
    if wanted.family is Family.TEXT and wanted.size:
        return f"character varying({wanted.size})"
    # Where none holds it, as with nanoseconds, the widest is taken and each value is checked as it arrives.
    holding = (name for name, one in family.items() if one.holds(wanted))
    return next(holding, None) or next(reversed(family), "jsonb" if wanted.family is Family.NESTED else "text")
