"""Chooses unit tests, learns the types of their inputs, and runs them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.declared_types import declared_type
from teal_dagster.engine.run import Run
from teal_dagster.engine.unit_tests.compare import Difference
from teal_dagster.engine.unit_tests.given import Shape, spelled
from teal_dagster.engine.unit_tests.runner import ModelFailed, UnitTestRun
from teal_dagster.engine.unit_tests.scratch import Databases, scratch_on
from teal_dagster.errors import ProjectError, TealError
from teal_dagster.loader.unit_tests import read_unit_tests
from teal_dagster.operations.check import Binder, _Shape
from teal_dagster.project.checks import Check
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.project.selection import select
from teal_dagster.project.unit_tests import UnitTest


@dataclass(frozen=True)
class UnitTestResult:
    test: UnitTest
    seconds: float
    difference: Difference
    #: Why there were no rows to compare.
    error: TealError | None = None

    @property
    def passed(self) -> bool:
        return not (self.error or self.difference.missing or self.difference.unexpected)


def choose_unit_tests(project: Project, selections: Sequence[str], exclusions: Sequence[str]) -> list[UnitTest]:
    """A term names a unit test, or else selects the models whose tests are meant."""
    findings = Findings()
    tests = read_unit_tests(project, findings)
    findings.raise_errors()
    names = {test.name for test in tests}

    def meant(terms: Sequence[str]) -> set[str]:
        return {*terms} & names | select(project, [term for term in terms if term not in names])

    wanted, left_out = meant(selections or ["*"]), meant(exclusions)
    return [test for test in tests if wanted & {test.name, test.model} and not left_out & {test.name, test.model}]


def run_unit_tests(run: Run, tests: Sequence[UnitTest]) -> Iterator[UnitTestResult]:
    with closing(Databases(run)) as databases:
        types = _Types(run, databases, tests)
        for test in tests:
            began, difference, error = time.monotonic(), Difference(), None
            try:
                difference = UnitTestRun(databases, types.shape, test).run()
            except (ProjectError, ModelFailed) as failure:
                error = failure
            yield UnitTestResult(test, time.monotonic() - began, difference, error)


class _Types(Binder):
    """Binds the tests' inputs as `check` does, but opens no DuckDB file, and no connection that no test needs."""

    def __init__(self, run: Run, databases: Databases, tests: Sequence[UnitTest]) -> None:
        super().__init__(run, lambda _: None, connect=False)
        models = self.project.models
        used = {models[test.model].connection for test in tests}
        self.reachable = {name for name in used if not databases.is_in_memory(name)}
        inputs = {name for test in tests for name in models[test.model].upstreams}
        inputs |= {test.model for test in tests if "this" in test.given}
        self.check(reach(inputs, lambda name: models[name].upstreams))

    def shape(self, model: Model, session: Session) -> Shape:
        bound = self.shapes.get(model.name)
        same = bound and bound.dialect == session.backend.dialect
        columns = (
            [one if same else replace(one, type=replace(one.type, name="")) for one in bound.columns] if bound else []
        )
        if not bound:
            for column in (one for one in model.profile.columns if one.type):
                with suppress(ProjectError):
                    columns.append(Column(column.name, declared_type(session, column)))
        return Shape(columns, is_complete=bool(bound) and not model.has_side_effects)

    def _test(self, check: Check) -> None:
        """The tests on stored rows have no bearing on types."""

    @contextmanager
    def _session(self, node: Model | Check) -> Iterator[Session]:
        is_open = node.connection in self.reachable
        with self.run.session(node.connection, self.notify) if is_open else super()._session(node) as session:
            yield session

    @contextmanager
    def _stand_ins(
        self, session: Session, node: Model | Check, shapes: Mapping[str, _Shape]
    ) -> Iterator[dict[str, str]]:
        if session.backend.transactional_ddl:
            with super()._stand_ins(session, node, shapes) as references:
                yield references
            return
        with scratch_on(session) as scratch:
            models = (self.project.models[name] for name in shapes)
            yield {
                one.name: session.sql(scratch.create([spelled(session, c) for c in self.shape(one, session).columns]))
                for one in models
            }
