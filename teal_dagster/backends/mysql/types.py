"""MySQL's types in shared terms, and back."""

from __future__ import annotations

import re
from dataclasses import replace

from teal_dagster.backends.types import Family, SqlType

MAX_DIGITS, MAX_SCALE = 65, 30
# Case and accents count, as they do in the other databases.
EXACT_COLLATION = "utf8mb4_bin"
EXACT_TEXT = f"longtext COLLATE {EXACT_COLLATION}"
_INTEGERS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
# In bytes, of which a character may take four.
_TEXTS = {"tinytext": 63, "text": 16_383, "mediumtext": 4_194_303, "longtext": None}
_PLAIN = {
    Family.BOOLEAN: "tinyint(1)",
    Family.BINARY: "longblob",
    Family.DATE: "date",
    Family.TIME: "time(6)",
    Family.TIMESTAMP: "datetime(6)",
    Family.TIMESTAMPTZ: "datetime(6)",
}
_SHAPE = re.compile(r"(\w+)(?:\((\d+)(?:,(\d+))?\))?")


def shared_type(name: str) -> SqlType:
    """Read a type as SHOW COLUMNS gives it."""
    shape = _SHAPE.match(name)
    assert shape
    base, size, scale = shape[1], int(shape[2] or 0), int(shape[3] or 0)
    kind = SqlType(Family.OTHER)
    if base in _INTEGERS:
        kind = SqlType(Family.INTEGER, _INTEGERS[base], signed="unsigned" not in name)
    elif base in ("char", "varchar", *_TEXTS):
        kind = SqlType(Family.TEXT, _TEXTS.get(base, size))
    elif base.endswith(("binary", "blob")):
        kind = SqlType(Family.NULL) if name.endswith("binary(0)") else SqlType(Family.BINARY, size or None)
    elif base in ("float", "double"):
        kind = SqlType(Family.FLOAT, 32 if base == "float" else 64)
    elif family := {
        "decimal": Family.DECIMAL,
        "datetime": Family.TIMESTAMP,
        "timestamp": Family.TIMESTAMPTZ,
        "time": Family.TIME,
    }.get(base):
        kind = SqlType(family, size, scale)
    elif family := {"date": Family.DATE, "json": Family.JSON, "bit": Family.BITS}.get(base):
        kind = SqlType(family)
    return replace(kind, name=name)


def type_name(wanted: SqlType) -> str | None:
    if wanted.family is Family.INTEGER:
        sign = "" if wanted.signed else " unsigned"
        fitting = (name + sign for name, bits in _INTEGERS.items() if bits >= (wanted.size or 999))
        return next(fitting, None) or f"decimal({wanted.as_decimal().size or MAX_DIGITS},0)"
    if wanted.family is Family.DECIMAL:
        fits = wanted.size is not None and wanted.size <= MAX_DIGITS and wanted.scale <= MAX_SCALE
        return f"decimal({wanted.size},{wanted.scale})" if fits else None
    if wanted.family is Family.FLOAT:
        return "float" if wanted.size == 32 else "double"
    if wanted.family is Family.TEXT and wanted.size is not None and wanted.size <= 255:
        # Rounded up, since widening a column copies the table.
        return f"varchar(255) COLLATE {EXACT_COLLATION}"
    return _PLAIN.get(wanted.family, EXACT_TEXT)


def cast_target(name: str) -> str:
    """CAST takes only a few of the types that a column can have."""
    kind = shared_type(name)
    if kind.family is Family.INTEGER:
        return "SIGNED" if kind.signed else "UNSIGNED"
    same = (Family.DECIMAL, Family.FLOAT, Family.DATE, Family.TIME, Family.TIMESTAMP, Family.JSON)
    others = {Family.BINARY: "BINARY", Family.TIMESTAMPTZ: "DATETIME(6)", Family.BITS: "UNSIGNED"}
    return name.split()[0] if kind.family in same else others.get(kind.family, "CHAR")
