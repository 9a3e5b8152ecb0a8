"""ClickHouse's types in shared terms, and back."""

from __future__ import annotations

import re
from dataclasses import replace

from teal_dagster.backends.frames import is_plain
from teal_dagster.backends.types import Family, SqlType

_MAX_DIGITS = 76
_WRAPPER = re.compile(r"(?:Nullable|LowCardinality)\((.*)\)")
_NEVER_NULL = (
    "Nullable(",
    "LowCardinality(Nullable(",
    "Array(",
    "Map(",
    "Tuple(",
    "Variant(",
    "Dynamic",
    "JSON",
    "Agg",
    "Simple",
)
_PLAIN = {
    "Nothing": SqlType(Family.NULL),
    "Bool": SqlType(Family.BOOLEAN),
    "Float32": SqlType(Family.FLOAT, 32),
    "Float64": SqlType(Family.FLOAT, 64),
    "String": SqlType(Family.TEXT),
    # The sizes only tell the narrow range from the wide.
    "Date": SqlType(Family.DATE, 16),
    "Date32": SqlType(Family.DATE),
    "UUID": SqlType(Family.UUID),
}


def nullable(name: str) -> str:
    """We store every column so, since a later batch may hold NULLs."""
    if name == "Nullable(Nothing)":
        return "Nullable(Int32)"
    if name.startswith(_NEVER_NULL):
        return name
    return f"LowCardinality(Nullable({name[15:-1]}))" if name.startswith("LowCardinality(") else f"Nullable({name})"


def shared_type(name: str) -> SqlType:
    inner = name
    while wrapped := _WRAPPER.fullmatch(inner):
        inner = wrapped[1]
    kind = _PLAIN.get(inner, SqlType(Family.NESTED if inner.startswith(("Map", "Tuple", "JSON")) else Family.OTHER))
    if found := re.fullmatch(r"(U?)Int(\d+)", inner):
        kind = SqlType(Family.INTEGER, int(found[2]), signed=not found[1])
    elif found := re.fullmatch(r"Decimal\((\d+), (\d+)\)", inner):
        kind = SqlType(Family.DECIMAL, int(found[1]), int(found[2]))
    elif found := re.fullmatch(r"DateTime(?:64\((\d))?(.*)", inner):
        kind = SqlType(Family.TIMESTAMPTZ if "'" in found[2] else Family.TIMESTAMP, int(found[1] or 0))
    elif inner.startswith("Array("):
        kind = SqlType(Family.LIST, element=shared_type(inner[6:-1]))
    return replace(kind, name=name)


def type_name(wanted: SqlType, zone: str = "") -> str | None:
    """A timestamp without a zone is stored as an instant too: that of its wall clock in `zone`, or in the server's."""
    if wanted.element and is_plain(wanted.element):
        return f"Array({type_name(wanted.element)})"
    digits = max(wanted.size or 0, 6)
    bits = next((bits for bits in (8, 16, 32, 64, 128) if bits >= (wanted.size or 256)), 256)
    names = {
        Family.BOOLEAN: "Bool",
        Family.INTEGER: f"{'' if wanted.signed else 'U'}Int{bits}",
        Family.DECIMAL: f"Decimal({wanted.size}, {wanted.scale})" if 0 < (wanted.size or 0) <= _MAX_DIGITS else None,
        Family.FLOAT: f"Float{wanted.size}",
        Family.DATE: "Date32",
        Family.TIMESTAMP: f"DateTime64({digits}, '{zone}')" if zone else f"DateTime64({digits})",
        Family.TIMESTAMPTZ: f"DateTime64({digits}, 'UTC')",
        Family.UUID: "UUID",
    }
    name = names.get(wanted.family, "String")
    return name and nullable(name)
