"""Lengths of time as users write them, such as `30d` or `12h`."""

from __future__ import annotations

import re
from datetime import timedelta

from teal_dagster.errors import UsageError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(rf"([0-9]+)([{''.join(_UNITS)}])")
# So that it can be taken from today's date.
_LONGEST = timedelta(days=365_000)


def parse_duration(text: str) -> timedelta:
    """Raise UsageError unless the text is a whole number and a unit."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise UsageError(f"'{text}' is not a duration. Write a whole number and s, m, h, d or w, such as 30d or 12h.")
    unit = timedelta(**{_UNITS[match[2]]: 1})
    if float(match[1]) > _LONGEST / unit:
        raise UsageError(f"'{text}' is too long a duration. The most is {_LONGEST.days}d.")
    return int(match[1]) * unit
