"""A test on one model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from teal_dagster.errors import Place
from teal_dagster.project.profiles import Freshness, Severity
from teal_dagster.templates import Template


@dataclass(frozen=True, eq=False)
class Check(ABC):
    name: str
    model: str
    place: Place
    connection: str
    description: str
    severity: Severity
    #: Whether it runs inside the model's transaction, before the commit.
    blocking: bool
    #: The models that must be built before it runs, its own aside.
    waits_for: tuple[str, ...]
    #: On a source: whether its failure keeps the source's readers from being built.
    stops_readers: bool = field(default=False, kw_only=True)

    @property
    def file(self) -> str:
        return self.place.file

    @property
    @abstractmethod
    def reads(self) -> Collection[str]:
        """The models whose rows it may use."""

    @property
    def templates(self) -> Sequence[Template]:
        return ()


@dataclass(frozen=True, eq=False)
class SqlCheck(Check):
    """A query for failing rows."""

    template: Template
    #: The test's own name, to which `name` adds the arguments.
    test: str = ""
    args: Mapping[str, object] = field(default_factory=dict)

    @property
    def reads(self) -> Collection[str]:
        return [*self.template.refs, *([self.model] if "this" in self.template.names else [])]

    @property
    def templates(self) -> Sequence[Template]:
        return [self.template]


@dataclass(frozen=True, eq=False)
class ColumnCheck(Check):
    """A test from a model's `columns`."""

    column: str
    rule: str
    #: For `accepted_values`.
    values: tuple[str, ...]
    #: For `references`.
    parent: str
    parent_column: str
    #: A SQL condition that picks the rows to test.
    where: str = ""

    @property
    def reads(self) -> Collection[str]:
        return [self.model, *self.waits_for]


@dataclass(frozen=True, eq=False)
class FreshnessCheck(Check):
    """Tests the age of a source's newest row."""

    freshness: Freshness

    @property
    def reads(self) -> Collection[str]:
        return [self.model]
