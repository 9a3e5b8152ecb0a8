"""Keeps passwords and tokens out of everything that is shown or stored."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|apikey|(^|_)(pass|pwd?|pat|keys?|auth|dsn|salt)($|_)", re.IGNORECASE
)
# Shorter secrets are masked only as whole words, or they would blot out parts of every message.
_SHORT = 6
_PIECE = 16
_known: set[str] = set()
_streams_lock = threading.Lock()


def remember(secret: str) -> None:
    """Mask this value from now on, also in the forms that quoting gives it."""
    forms = {secret, secret.replace("'", "''"), secret.replace('"', '""'), repr(secret)[1:-1], *secret.splitlines()}
    _known.update(form.strip() for form in forms if form.strip())


def remember_if_secret(name: str, value: str) -> None:
    if _SECRET_NAME.search(name):
        remember(value)


def mask(text: str) -> str:
    if not _known:
        return text
    secrets = frozenset(_known)
    text, pieces = _pattern(secrets).sub(MASK, text), _pieces(secrets)
    # A database's message may show only a part of a long value.
    starts = [at for at in range(len(text)) if text[at : at + _PIECE] in pieces] if pieces else []
    hidden = {at + step for at in starts for step in range(_PIECE)}
    return (
        "".join(char if at not in hidden else MASK * (at - 1 not in hidden) for at, char in enumerate(text))
        if hidden
        else text
    )


class _MaskedStream:
    def __init__(self, stream: Any) -> None:
        self.inner, self.users = stream, 0

    def write(self, text: Any) -> Any:
        if not isinstance(text, str):
            return self.inner.write(text)
        self.inner.write(mask(text))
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
            streams[name] = stream if isinstance(stream, _MaskedStream) else _MaskedStream(stream)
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


@lru_cache(maxsize=1)
def _pieces(secrets: frozenset[str]) -> set[str]:
    return {secret[at : at + _PIECE] for secret in secrets for at in range(len(secret) - _PIECE + 1)}


@lru_cache(maxsize=1)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    forms = [
        rf"(?<!\w){re.escape(secret)}(?!\w)" if len(secret) < _SHORT else re.escape(secret)
        for secret in sorted(secrets, key=len, reverse=True)
    ]
    return re.compile("|".join(forms), re.IGNORECASE)
