"""Marks of what a table or a file holds. Two states are the same if they share a mark."""

from __future__ import annotations

import glob
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from teal_dagster.backends.inspector import Inspector
from teal_dagster.engine.folders import file_digest
from teal_dagster.errors import DatabaseError
from teal_dagster.project.paths import expanded
from teal_dagster.project.resolver import Relation

#: Up to this size, reading a whole file costs next to nothing.
_SMALL_FILE_BYTES = 16 << 20
_CONTENT = "="


class Effort(IntEnum):
    #: Read nothing large: an increment's cost must not grow with the tables that it touches.
    LEAST = 0
    #: Read what is large only where that is cheap.
    MODEST = 1
    FULL = 2


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class Subject(ABC):
    """Something that a model reads or writes. It is read once, however many models ask."""

    @property
    @abstractmethod
    def content(self) -> object:
        """A value that follows the content alone, or None if there is none to be had."""

    @property
    def storage(self) -> object:
        """A value that changes with every write, and is cheaper to get."""
        return None

    def effort_for_content(self, effort: Effort) -> Effort:
        """Return the least effort at which the content is read."""
        return Effort.LEAST

    def marks(self, effort: Effort) -> str:
        needed = self.effort_for_content(effort)
        content = self.content if effort >= needed else None
        storage = self.storage if needed is Effort.FULL and effort > Effort.LEAST else None
        return " ".join(
            sign + digest(value) for sign, value in ((_CONTENT, content), ("~", storage)) if value is not None
        )

    def matches(self, recorded: str) -> bool:
        efforts = (Effort.MODEST, Effort.FULL) if _CONTENT in recorded else (Effort.MODEST,)
        return any(same(recorded, self.marks(effort)) for effort in efforts)


def same(first: str, second: str) -> bool:
    return not set(first.split()).isdisjoint(second.split())


@dataclass(frozen=True)
class Versioned(Subject):
    """Something that has a version of its own."""

    version: object

    @property
    def content(self) -> object:
        return self.version


class StoredTable(Subject):
    def __init__(self, inspector: Inspector, relation: Relation, cache: dict[str, Any]) -> None:
        self.inspector, self.relation, self.cache = inspector, relation, cache

    def _asked(self, question: str) -> Any:
        if question not in self.cache:
            try:
                possible = question == "can_digest" or self._asked("can_digest")
                self.cache[question] = getattr(self.inspector, question)(self.relation) if possible else None
            except DatabaseError:
                # It is missing, or only a view of it may be read.
                return None
        return self.cache[question]

    @property
    def content(self) -> object:
        return self._asked("row_digest")

    @property
    def storage(self) -> object:
        return self._asked("storage_token")

    @property
    def is_large(self) -> bool:
        return self._asked("is_small") is False

    def effort_for_content(self, effort: Effort) -> Effort:
        quick = self.inspector.digests_quickly
        if (quick and (effort > Effort.LEAST or "row_digest" in self.cache)) or not self.is_large:
            return Effort.LEAST
        return Effort.MODEST if quick else Effort.FULL


class Files(Subject):
    def __init__(self, paths: Iterable[Path], root: Path) -> None:
        self.paths, self.root = sorted(paths), root

    @classmethod
    def matching(cls, pattern: str, root: Path) -> Files:
        """All that a reader could take the pattern for, and perhaps more."""
        whole = os.path.join(glob.escape(str(root)), expanded(pattern))  # noqa: PTH118
        found = {root / expanded(pattern), *map(Path, glob.glob(whole, recursive=True, include_hidden=True))}  # noqa: PTH207
        return cls((one for path in found for one in (path, *path.rglob("*")) if one.is_file()), root)

    @cached_property
    def content(self) -> object:
        with suppress(OSError):
            return [(os.path.relpath(path, self.root), file_digest(path)) for path in self.paths] or None
        return None

    @cached_property
    def storage(self) -> list[tuple[str, int, int, int, int]] | None:
        with suppress(OSError):
            found = ((str(path), path.stat()) for path in self.paths)
            return [(name, one.st_size, one.st_ino, one.st_mtime_ns, one.st_ctime_ns) for name, one in found]
        return None

    def effort_for_content(self, effort: Effort) -> Effort:
        return Effort.LEAST if sum(one[1] for one in self.storage or ()) <= _SMALL_FILE_BYTES else Effort.FULL

    def marks(self, effort: Effort) -> str:
        return super().marks(max(effort, Effort.MODEST))
