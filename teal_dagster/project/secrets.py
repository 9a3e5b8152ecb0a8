"""Keeps passwords and tokens out of everything that is shown or stored."""

from __future__ import annotations

import re
from functools import lru_cache

MASK = "***"
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|apikey|(^|_)(pass|pwd?|pat|keys?|auth|dsn|salt)($|_)", re.IGNORECASE
)
# Shorter secrets are masked only as whole words, or they would blot out parts of every message.
_SHORT = 6
_PIECE = 16
_known: set[str] = set()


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
