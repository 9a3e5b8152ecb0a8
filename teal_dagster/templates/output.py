"""Output that keeps its pieces until the whole SQL is known, and operations that keep track of origins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, SupportsIndex

from teal_dagster.templates.escaping import as_safe, to_sql
from teal_dagster.templates.operations import check_widths
from teal_dagster.templates.state import BULK_STEPS, ITEM_STEPS, check_size, current
from teal_dagster.templates.text import (
    Kind,
    Launched,
    LaunchedStr,
    Piece,
    as_text,
    defined,
    launched,
    map_items,
)

# Their result is as large as a number that they are given.
_PADDING = frozenset({"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "to_bytes", "zfill"})
# These filters keep a joined list a list, if they change only its items.
_ITEMWISE = frozenset({"cut", "lower", "replace", "string", "trim", "upper"})
_LAUNCHED, _OUTPUT = 1, 2


class Output(str):
    """What a tag, a macro or a block printed."""

    pieces: Sequence[Piece]

    def __new__(cls, pieces: Sequence[Piece]) -> Output:
        self = super().__new__(cls, "".join([piece.text for piece in pieces]))
        self.pieces = pieces
        return self

    def __str__(self) -> str:  # Jinja calls str() on all that it prints
        return self

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return self.settled()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.settled())

    def settled(self) -> str:
        """Return one ordinary value, escaped as SQL that stands alone, for an operation that cannot keep pieces."""
        rendering = current.get()
        rendering.spend(len(self.pieces) * ITEM_STEPS)
        text = to_sql(self.pieces, rendering.values.dialect) if len(self.pieces) > 1 else as_text(self)
        return LaunchedStr(text) if is_launched(self) else text


class Joined(Output):
    """Values with separators between them that are SQL. Only where it is printed does it say what is quoted."""

    def settled(self) -> str:
        return LaunchedStr(self) if is_launched(self) else as_text(self)

    def with_items(self, change: Callable[[str], str]) -> Joined:
        return Joined([one._replace(text=change(one.text)) if one.kind is Kind.VALUE else one for one in self.pieces])


def is_launched(value: Any) -> bool:
    return any(piece.launched for piece in value.pieces) if isinstance(value, Output) else isinstance(value, Launched)


def join_as_sql(items: Iterable[Any], separator: str) -> Joined:
    pieces: list[Piece] = []
    for item in defined(items):
        pieces += [Piece(separator, Kind.SEPARATOR), *pieces_of(_settle(item))]
    _spend_on(sum(len(piece.text) for piece in pieces))
    current.get().spend(len(pieces) * ITEM_STEPS)
    return Joined(pieces[1:])


def collect(outputs: Iterable[Output]) -> Output:
    pieces = [piece for output in outputs for piece in output.pieces]
    current.get().spend(len(pieces) * ITEM_STEPS)
    return Output(pieces)


def pieces_of(value: Any) -> Sequence[Piece]:
    if isinstance(value, Output):
        return value.pieces
    origins = _origins(value)
    text = as_text(_settle(value) if origins & _OUTPUT else value)
    return [Piece(text, Kind.VALUE, launched=bool(origins & _LAUNCHED))]


def safe(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = value.settled() if isinstance(value, Joined) else value
    current.get().spend(len(pieces := pieces_of(value)) * ITEM_STEPS)
    return Output(as_safe(pieces, current.get().values.dialect))


def concatenate(*values: Any) -> Any:
    """Join values as text. The parts marked safe stay so, and the others do not become so."""
    # With quotes of its own around a joined list, the text is one value, which is SQL outside any other quotes.
    quotes_itself = any(isinstance(one, str) and not isinstance(one, Joined) and _is_quoting(one) for one in values)
    parts = [
        value.settled()
        if isinstance(value, Output)
        and (quotes_itself if isinstance(value, Joined) else any(piece.file for piece in value.pieces))
        else value
        for value in values
    ]
    pieces = [piece for part in parts for piece in pieces_of(part)]
    _spend_on(sum(len(piece.text) for piece in pieces))
    current.get().spend(len(pieces) * ITEM_STEPS)
    if any(piece.kind is Kind.SEPARATOR for piece in pieces):
        return Joined(pieces)
    if any(piece.kind is Kind.SAFE for piece in pieces):
        return Output([piece._replace(continues=index > 0) for index, piece in enumerate(pieces)])
    text = "".join(piece.text for piece in pieces)
    return LaunchedStr(text) if any(piece.launched for piece in pieces) else text


def _is_quoting(text: str) -> bool:
    return not is_launched(text) and any(mark in text for mark in "'\"`")


def tracked(name: str, function: Callable[..., Any], owner: object = None) -> Callable[..., Any]:
    """Wrap an operation, or a method of `owner`, so that it is bounded and its result keeps the launcher's mark."""
    own_arguments = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = [owner, *args[own_arguments:], *kwargs.values()]
        origins = _origins(given)
        if origins & _OUTPUT:
            args, kwargs = _settle(args), _settle(kwargs)
        _check_growth(name, given if owner is not None else given[1:])
        result = function(*args, **kwargs)
        if isinstance(result, Iterator | range):
            result = list(result)
        if isinstance(result, str):
            _spend_on(len(result))
        elif isinstance(result, list | tuple):
            current.get().spend(len(result) * ITEM_STEPS)
        if name in _ITEMWISE and owner is None and isinstance(given[1], Joined) and not _origins(given[2:]):
            changed = given[1].with_items(lambda text: function(text, *args[1:], **kwargs))
            if changed == result:
                return changed
        return launched(result) if origins & _LAUNCHED else result

    return call


def _spend_on(characters: int) -> None:
    check_size(characters)
    current.get().spend(characters * BULK_STEPS)


def _check_growth(name: str, given: list[Any]) -> None:
    if name in _PADDING:
        widths = [
            value if isinstance(value, int) else len(value) for value in given[1:] if isinstance(value, int | str)
        ]
        repeats = given[0].count("\n") + given[0].count("\t") + 1 if isinstance(given[0], str) else 10
        check_size(max(widths, default=0) * repeats)
    elif name in ("format", "format_map"):
        check_widths(as_text(given[0]))
    elif name == "replace" and isinstance(given[0], str) and len(given) > 2:
        check_size(given[0].count(as_text(given[1])) * len(as_text(given[2])))


def _origins(value: Any) -> int:
    rendering, found, characters, waiting = current.get(), 0, 0, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            characters += len(item)
        if isinstance(item, Output):
            found |= _OUTPUT | (_LAUNCHED * is_launched(item))
        elif isinstance(item, list | tuple | dict):
            rendering.spend((len(item) + 1) * ITEM_STEPS)
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
        elif isinstance(item, Launched) or not isinstance(defined(item), str | int | float | None):
            found |= _LAUNCHED  # a namespace or a loop may hold anything
    _spend_on(characters)
    return found


def _settle(value: Any) -> Any:
    return value.settled() if isinstance(value, Output) else map_items(_settle, value)
