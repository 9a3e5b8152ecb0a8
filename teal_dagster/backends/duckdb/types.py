"""DuckDB's types in shared terms, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from teal_dagster.backends.types import PORTABLE_DIGITS, Family, SqlType

_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT", 128: "HUGEINT"}
# Within a family, from narrow to wide.
_TYPES = {
    '"NULL"': SqlType(Family.NULL),
    "BOOLEAN": SqlType(Family.BOOLEAN),
    **{
        prefix + name: SqlType(Family.INTEGER, bits, signed=not prefix)
        for bits, name in _INTEGERS.items()
        for prefix in ("", "U")
    },
    "BIGNUM": SqlType(Family.INTEGER),
    "FLOAT": SqlType(Family.FLOAT, 32),
    "DOUBLE": SqlType(Family.FLOAT, 64),
    "VARCHAR": SqlType(Family.TEXT),
    "BLOB": SqlType(Family.BINARY),
    "BIT": SqlType(Family.BITS),
    "DATE": SqlType(Family.DATE),
    "TIME": SqlType(Family.TIME, 6),
    "TIME_NS": SqlType(Family.TIME, 9),
    "TIME WITH TIME ZONE": SqlType(Family.TIMETZ, 6),
    "TIMESTAMP_S": SqlType(Family.TIMESTAMP, 0),
    "TIMESTAMP_MS": SqlType(Family.TIMESTAMP, 3),
    "TIMESTAMP": SqlType(Family.TIMESTAMP, 6),
    "TIMESTAMP_NS": SqlType(Family.TIMESTAMP, 9),
    "TIMESTAMP WITH TIME ZONE": SqlType(Family.TIMESTAMPTZ, 6),
    "TIMESTAMPTZ_NS": SqlType(Family.TIMESTAMPTZ, 9),
    "INTERVAL": SqlType(Family.INTERVAL),
    "UUID": SqlType(Family.UUID),
    "JSON": SqlType(Family.JSON),
}


def shared_type(native: Any) -> SqlType:
    name = str(native)
    if name in _TYPES:
        return replace(_TYPES[name], name=name)
    if native.id == "decimal":
        (_, digits), (_, scale) = native.children
        return SqlType(Family.DECIMAL, digits, scale, name=name)
    if native.id in ("list", "array"):
        parts = dict(native.children)
        return SqlType(Family.LIST, parts.get("size"), element=shared_type(parts["child"]), name=name)
    nested = native.id in ("struct", "tuple", "map", "union", "variant")
    return SqlType(Family.NESTED if nested else Family.OTHER, name=name)


def type_name(wanted: SqlType) -> str | None:
    if wanted.family is Family.DECIMAL:
        fits = wanted.size is not None and wanted.size <= PORTABLE_DIGITS
        return f"DECIMAL({wanted.size},{wanted.scale})" if fits else None
    if wanted.element:
        element = type_name(wanted.element)
        return element and f"{element}[]"
    stand_ins = {Family.NULL: "INTEGER", Family.NESTED: "JSON", Family.OTHER: "VARCHAR"}
    holding = (name for name, one in _TYPES.items() if one.family is wanted.family and one.holds(wanted))
    return stand_ins.get(wanted.family) or next(holding, None)
