"""PostgreSQL cuts every name to 63 bytes."""

from __future__ import annotations

import hashlib
import string
from collections import Counter
from collections.abc import Sequence

_NAME_BYTES = 63
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def folded(name: str) -> str:
    return name.translate(_ASCII_LOWER)


def cut(name: str, size: int = _NAME_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")


def with_digest(name: str) -> str:
    """Shorten a name so that it still differs from others that begin alike."""
    suffix = f"_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return cut(name, _NAME_BYTES - len(suffix)) + suffix


def cut_apart(names: Sequence[str]) -> list[str]:
    """Cut names as the server does. Of those that would clash none keeps that form, or SQL would take it for all."""
    counts = Counter(map(cut, set(names)))
    return [with_digest(name) if counts[cut(name)] > 1 else cut(name) for name in names]
