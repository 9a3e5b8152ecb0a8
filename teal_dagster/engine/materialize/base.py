"""The interface of a materializer, which builds one kind of model."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

from teal_dagster.engine.changes.fingerprints import effort_for
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.checks.runner import CheckRunner
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Run
from teal_dagster.engine.transfer.inputs import Inputs
from teal_dagster.engine.transfer.upstreams import Upstream
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class BuildRequest:
    """A model to build. It is rendered only under its lock, where IsIncremental() holds still."""

    model: Model
    upstreams: Mapping[str, Upstream] = field(default_factory=dict)
    blocking_checks: Sequence[Check] = ()
    #: The runs in which this step may have committed and then failed.
    earlier_tries: frozenset[str] = frozenset()
    #: A function to call in place of the one in a Python asset's file.
    executor: Callable[..., object] | None = None


class Materializer(ABC, Generic[M]):
    def __init__(self, run: Run, request: BuildRequest, log: logging.Logger) -> None:
        self.run, self.project, self.request, self.log = run, run.project, request, log
        self.model = cast(M, request.model)
        self.inputs = Inputs(run, self.model, request.upstreams, log.warning)
        self.checks = CheckRunner(run, request.blocking_checks, request.upstreams, blocking=True)
        #: Set where the lock holds sessions.
        self.subjects: Subjects | None = None
        self.effort = effort_for(run.task)
        self.is_refresh = self.model.refreshable and self.model.name in run.task.full_refresh

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Keep every other run of this model waiting."""

    @classmethod
    @abstractmethod
    def why_due(cls, subjects: Subjects, model: M) -> str | None:
        """Say why the model must be built, or return None if it is up to date. Writes nothing."""

    @abstractmethod
    def unchanged(self) -> BuildResult | None:
        """Describe the model if it is up to date."""

    def enter_environment(self) -> None:
        """Called before `write` in an environment, to start from what production holds."""
        return

    @abstractmethod
    def write(self) -> BuildResult:
        """Make the rows, put them to the blocking tests, and publish them."""

    def describe(self, result: BuildResult) -> BuildResult:
        """Add metadata. Called after the commit, so an error here does not fail the model."""
        return result
