"""Reads the values of `accepted_values` for a column's type, since a database would round them to fit it."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation

from teal_dagster.backends.types import Family, SqlType

EXACT_NUMBERS = (Family.INTEGER, Family.DECIMAL)
NUMBERS = (*EXACT_NUMBERS, Family.FLOAT)
# MySQL's boolean is an integer.
_TRUTHS = {"true": "1", "false": "0"}
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d)?(?:\.(\d+))?")
_MAX_DIGITS = 1000


def as_stored(value: str, kind: SqlType) -> str | None:
    """Return text that the type holds unchanged, or None if no value of the type equals it.

    Raises:
        ValueError: If the type is a number and the value is not.
    """
    if kind.family in NUMBERS:
        return _number(_TRUTHS.get(value.lower(), value), kind)
    clock = _CLOCK.search(value)
    if clock and kind.family is Family.DATE:
        return None if clock[0].strip("0:.") else value[: clock.start()].rstrip("T ")
    if clock and kind.family in (Family.TIME, Family.TIMETZ, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        return value if kind.size is None or len((clock[1] or "").rstrip("0")) <= kind.size else None
    return value


def _number(value: str, kind: SqlType) -> str | None:
    try:
        number = Decimal(value)
    except InvalidOperation:
        raise ValueError(value) from None
    if not number.is_finite():
        return value if kind.family is Family.FLOAT or kind == SqlType(Family.DECIMAL) else None
    if abs(number.adjusted()) > _MAX_DIGITS:
        return None
    whole, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0")
    if kind.family is Family.INTEGER:
        bound = 2 ** (kind.size - kind.signed) if kind.size else abs(int(whole)) + 1
        fits = not fraction and -bound * kind.signed <= int(whole) < bound
    elif kind.family is Family.DECIMAL and kind.size:
        fits = len(fraction) <= kind.scale and len(whole.lstrip("-0")) <= kind.size - kind.scale
    else:
        fits = True
    return f"{whole}.{fraction}".rstrip(".") if fits else None
