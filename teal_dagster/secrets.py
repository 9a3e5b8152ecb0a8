"""Keeps passwords and tokens out of everything that is shown or stored."""

from __future__ import annotations

import json
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from operator import methodcaller
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|apikey|(^|_)(pass|pwd?|pat|keys?|auth|dsn|salt)($|_)", re.IGNORECASE
)
# Shorter secrets are masked only as whole words, or they would blot out parts of every message.
_SHORT = 6
_PIECE = 16
# Where a backslash is doubled, a quote is doubled too, or gets a backslash.
_WITH_BACKSLASHES = [(mark, before + mark) for mark in "'\"`" for before in (mark, "\\")]
_ESCAPES: tuple[Callable[[str], str], ...] = (
    *(methodcaller("replace", mark, mark * 2) for mark in "'\"`"),
    *(methodcaller("translate", {ord("\\"): "\\\\", ord(mark): escaped}) for mark, escaped in _WITH_BACKSLASHES),
    lambda text: repr(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
)
# As in JSON, within a string of SQL, within Python's repr of an error.
_ESCAPE_DEPTH = 3
_WORD = re.compile(r"\w+")
_PATH = re.compile(r"\w+(?:[./-]\w+)+")
# Such as `customer`, `order_date` and `address_line2`, and unlike what a generator of tokens makes.
_PLAIN_WORDS = re.compile(r"(?:[^\W\d]|[ .,]|\d{1,4}(?![^\W_]))+")
_LONGEST_NAME = 255
_known: set[str] = set()
_names: set[str] = set()
_streams_lock = threading.Lock()


def remember(secret: str) -> None:
    """Mask this value from now on, also in the forms that escaping gives it."""
    _known.update(_forms(secret))


def remember_names(texts: Iterable[str]) -> None:
    """Take note of a project's own text. A secret that is only a part of a name in it leaves that name whole."""
    if _known:
        text = "\n".join(texts).lower()
        _names.update(_WORD.findall(text), _PATH.findall(text))


def remember_if_secret(name: str, value: str) -> None:
    if _SECRET_NAME.search(name):
        remember(value)


def mask(text: str) -> str:
    return _mask(text, frozenset(_known))


def mask_name(name: str) -> str:
    """For a table or column. A secret that is a plain word is there by chance, or was meant as a name."""
    return _mask(name, frozenset(secret for secret in _known if not _PLAIN_WORDS.fullmatch(secret)))


def mask_path(path: str) -> str:
    """For a file. A plain word may be a token in an address, unless the project's own names hold it too."""
    return _mask(path, _not_in_names(frozenset(_known), len(_names)))


def _mask(text: str, secrets: frozenset[str]) -> str:
    if not secrets:
        return text
    pieces = _pieces(secrets)
    text = _pattern(secrets).sub(lambda found: found[0] if _is_inside_a_name(text, *found.span()) else MASK, text)
    # A database's message may show only a part of a long value.
    starts = [at for at in range(len(text)) if text[at : at + _PIECE] in pieces] if pieces else []
    hidden = {at + step for at in starts if not _is_inside_a_name(text, at, at + _PIECE) for step in range(_PIECE)}
    return (
        "".join(char if at not in hidden else MASK * (at - 1 not in hidden) for at, char in enumerate(text))
        if hidden
        else text
    )


def _is_inside_a_name(text: str, start: int, end: int) -> bool:
    near = max(0, start - _LONGEST_NAME), end + _LONGEST_NAME
    return any(
        name.start() <= start and end <= name.end() and _is_name(name[0].lower())
        for pattern in (_WORD, _PATH)
        for name in pattern.finditer(text, *near)
    )


def _is_name(word: str) -> bool:
    return word in _names and not any(word in secret.lower() for secret in tuple(_known))


_copies: ContextVar[Mapping[str, Any] | None] = ContextVar("copies", default=None)


@contextmanager
def copying_prints(streams: Mapping[str, Any]) -> Iterator[None]:
    """Also write what this thread prints under `masking_prints` to the streams named "stdout" and "stderr"."""
    token = _copies.set(streams)
    try:
        yield
    finally:
        _copies.reset(token)


class _MaskedStream:
    def __init__(self, stream: Any, name: str) -> None:
        self.inner, self.role, self.users = stream, name, 0

    def write(self, text: Any) -> Any:
        if not isinstance(text, str):
            return self.inner.write(text)
        for stream in filter(None, [self.inner, (_copies.get() or {}).get(self.role)]):
            stream.write(mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


@contextmanager
def masking_prints() -> Iterator[None]:
    """Mask what goes to `sys.stdout` and `sys.stderr`. Blocks on several threads may overlap."""
    streams: dict[str, _MaskedStream] = {}
    with _streams_lock:
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            streams[name] = stream if isinstance(stream, _MaskedStream) else _MaskedStream(stream, name)
            streams[name].users += 1
            setattr(sys, name, streams[name])
    try:
        yield
    finally:
        with _streams_lock:
            for name, stream in streams.items():
                stream.users -= 1
                if not stream.users and getattr(sys, name) is stream:
                    setattr(sys, name, stream.inner)


@lru_cache(maxsize=256)
def _forms(secret: str) -> frozenset[str]:
    forms = {secret, *secret.splitlines(), quote(secret, errors="replace"), quote_plus(secret, errors="replace")}
    forms.add(quote(secret, safe="", errors="replace"))
    for _ in range(_ESCAPE_DEPTH):
        forms |= {escape(form) for form in forms for escape in _ESCAPES}
    return frozenset(form.strip() for form in forms if form.strip())


@lru_cache(maxsize=1)
def _not_in_names(secrets: frozenset[str], _name_count: int) -> frozenset[str]:
    """The count is there to outdate the cache."""
    names = "\n".join(filter(_is_name, tuple(_names)))
    return frozenset(one for one in secrets if not (_PLAIN_WORDS.fullmatch(one) and one.lower() in names))


@lru_cache(maxsize=4)
def _pieces(secrets: frozenset[str]) -> set[str]:
    return {secret[at : at + _PIECE] for secret in secrets for at in range(len(secret) - _PIECE + 1)}


@lru_cache(maxsize=4)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    forms = [
        rf"(?<!\w){re.escape(secret)}(?!\w)" if len(secret) < _SHORT else re.escape(secret)
        for secret in sorted(secrets, key=len, reverse=True)
    ]
    return re.compile("|".join(forms), re.IGNORECASE)
