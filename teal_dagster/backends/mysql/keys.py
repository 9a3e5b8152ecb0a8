"""Keys of text and bytes.

An index takes only the start of a long value, and even a binary collation ignores trailing spaces. So such a column
has a digest beside it, in an invisible column, which unique indexes and comparisons of keys take in too.
"""

from __future__ import annotations

import hashlib

from teal_dagster.backends.types import Column, Family, SqlType

DIGEST_PREFIX = "_teal_digest_"
#: In characters, of which an index has room for 768.
INDEXED_LENGTH = 160
_LONGEST_WHOLE = 255


def is_exact(kind: SqlType) -> bool:
    """Tell text in which every byte counts, such as that from another database."""
    return kind.family is Family.TEXT and kind.name.endswith("_bin")


def _is_long(kind: SqlType) -> bool:
    unbounded = kind.name.split()[0].endswith(("text", "blob"))
    return unbounded or (kind.family in (Family.TEXT, Family.BINARY) and (kind.size or 0) > _LONGEST_WHOLE)


def indexed_length(kind: SqlType) -> int | None:
    """Return how much of the column an index takes, if not all."""
    return min(kind.size or INDEXED_LENGTH, INDEXED_LENGTH) if _needs_digest(kind) else None


def _needs_digest(kind: SqlType) -> bool:
    # A char has no trailing spaces.
    return _is_long(kind) or (is_exact(kind) and not kind.name.startswith("char"))


def digest(expression: str, kind: SqlType) -> str | None:
    """Return SQL for what tells apart the values that an index takes for one, if there are any."""
    if not _needs_digest(kind):
        return None
    if kind.family is Family.TEXT:
        expression = f"CONVERT({expression} USING utf8mb4)"
        if not is_exact(kind):
            expression = f"LOWER(SUBSTRING({expression}, {INDEXED_LENGTH + 1}))"
    return f"UNHEX(SHA2({expression}, 256))"


def digest_name(column: Column) -> str:
    return DIGEST_PREFIX + hashlib.sha256(f"{is_exact(column.type)} {column.name.lower()}".encode()).hexdigest()[:12]
