"""The errors that users see."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Place:
    """A file, relative to the project's folder, and a line in it. Line 0 stands for the whole file."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, order=True)
class Problem:
    """One finding in a project's files."""

    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class TealError(Exception):
    """The base of every error that teal-dagster raises. Its text is written for the user."""

    #: False where trying the step again is of no use, or could repeat what it has committed.
    retryable = True


class UsageError(TealError):
    """The request cannot be carried out as it was asked, and nothing was written."""


class ProjectError(UsageError):
    """The mistakes in a project's files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class DatabaseError(TealError):
    """A database refused a statement. `line` counts from the statement's first line, and is 0 if unknown."""

    def __init__(self, message: str, statement: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.statement, self.line = statement, line


class PythonAssetError(TealError):
    """A Python asset raised `original`. The text is its traceback."""

    def __init__(self, message: str, original: BaseException) -> None:
        super().__init__(message)
        self.original = original


class Cancelled(TealError):
    def __str__(self) -> str:
        return "The run was cancelled."


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that `name` most resembles, letter case aside."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a sentence to append to a message, with its leading space."""
    match = nearest(name, known)
    return f" Did you mean '{match}'?" if match else f" {otherwise}".rstrip()
