"""Values that remember where they came from."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple, SupportsIndex

from jinja2 import Undefined

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class Refusal(Exception):
    """A mistake whose place the renderer will add. The message never holds a value, which may be a secret."""


class Kind(Enum):
    SQL = auto()  # the template's own text
    VALUE = auto()
    SAFE = auto()
    SEPARATOR = auto()  # of a join, as the template wrote it
    TRIMMED_BREAK = auto()  # empty: a tag's `-` removed a line break here


class Piece(NamedTuple):
    """A stretch of output, not yet escaped."""

    text: str
    kind: Kind
    file: str = ""
    line: int = 0
    launched: bool = False
    continues: bool = False  # it is the same printed value as the piece before it


class Launched:
    """Marks what a run's launcher supplied, and whatever is computed from it."""


class LaunchedInt(Launched, int):
    pass


class LaunchedFloat(Launched, float):
    pass


class WrittenFloat(float):
    """Prints with the digits that it was written with."""

    text: str

    @classmethod
    def of(cls, text: str) -> WrittenFloat:
        number = cls(text)
        number.text = text
        return number


class LaunchedWrittenFloat(Launched, WrittenFloat):
    pass


class LaunchedStr(Launched, str):
    # Jinja slices and unpacks without asking the sandbox.
    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return LaunchedStr(super().__getitem__(key))

    def __iter__(self) -> Iterator[str]:
        return map(LaunchedStr, super().__iter__())


def launched(value: Any) -> Any:
    """Return `value` with every text and number in it marked."""
    if isinstance(value, bool | Launched):
        return value
    if isinstance(value, WrittenFloat):
        return LaunchedWrittenFloat.of(value.text)
    for plain, marked in ((str, LaunchedStr), (int, LaunchedInt), (float, LaunchedFloat)):
        if isinstance(value, plain):
            return marked(value)
    return map_items(launched, value)


def map_items(function: Any, value: Any) -> Any:
    """Return a container like `value` with `function` applied to its items. Anything else is returned as it is."""
    if isinstance(value, dict):
        return {function(key): function(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map(function, value))
    return value


def copied(value: Any) -> Any:
    """Return a value whose lists and mappings may be changed without harm to the original."""
    return map_items(copied, value)


def defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def as_text(value: Any) -> str:
    """Return a value as it prints."""
    if isinstance(defined(value), str):
        return str.__str__(value)
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Refusal("This number is infinite or undefined, so it cannot be printed.")
        # Teal prints six decimals. We do too, unless that would lose digits.
        return f"{value:f}" if not isinstance(value, Launched) and float(f"{value:f}") == value else repr(value)
    if isinstance(value, int) or (isinstance(value, list | tuple) and all(map(_reads_as_sql, value))):
        return repr(value)
    if value is None:
        raise Refusal('This value is none, which cannot be printed. Give a fallback, as in |default:"null".')
    raise Refusal("Only text and numbers can be printed. Use |join for a list, |tojson for an object, () for a macro.")


def _reads_as_sql(item: object) -> bool:
    return isinstance(item, int | float) or (isinstance(item, str) and not re.search(r"['\\]", repr(item)[1:-1]))
