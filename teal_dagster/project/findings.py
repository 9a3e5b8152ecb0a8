"""Collects what loading finds, so that all mistakes are reported together."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from teal_dagster.errors import Place, Problem, ProjectError


@dataclass
class Findings:
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    suggestions: list[Problem] = field(default_factory=list)

    def error(self, place: Place, message: str) -> None:
        self.errors.append(Problem(place, message))

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(Problem(place, message))

    def suggest(self, place: Place, message: str) -> None:
        self.suggestions.append(Problem(place, message))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note a ProjectError from the block and carry on after it."""
        try:
            yield
        except ProjectError as error:
            self.errors.extend(error.problems)

    def raise_errors(self) -> None:
        if self.errors:
            raise ProjectError(self.errors)


def mistake(place: Place, message: str) -> ProjectError:
    return ProjectError([Problem(place, message)])
