"""Runs tests: on stored rows, or on a model's new rows before they are published."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from teal_dagster.backends.session import Session, subquery
from teal_dagster.engine.changes.fingerprints import effort_for
from teal_dagster.engine.changes.passes import Passes
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.checks.column_tests import ColumnTests
from teal_dagster.engine.checks.freshness import FreshnessTest
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.partitions import use_project_zone
from teal_dagster.engine.rendering import render
from teal_dagster.engine.results import Blocked, CheckResult
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.inputs import Inputs
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.upstreams import Upstream
from teal_dagster.errors import DatabaseError
from teal_dagster.project.checks import Check, ColumnCheck, FreshnessCheck, SqlCheck
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import Relation
from teal_dagster.secrets import mask, mask_name

SAMPLE_ROWS = 10
_CELL_LENGTH = 200


def run_checks(
    run: Run, checks: Sequence[Check], upstreams: Mapping[str, Upstream], notify: Notify
) -> dict[Check, CheckResult]:
    """Run checks of one model and one connection on the stored rows."""
    model, passes = run.project.models[checks[0].model], Passes.of(run)
    with errors_in(checks[0].place.file):
        runner = CheckRunner(run, checks, upstreams)
        # What a test last passed on is stored with its model.
        home = [home_connection(run.project, model)] if run.task.only_changed and model.in_database else []
        with run.sessions([*runner.connections, *home], notify) as sessions:
            use_project_zone(run.project, checks[0], sessions)
            subjects = Subjects(run, sessions)
            fingerprinters = {check: passes.fingerprinter(subjects, check) for check in checks}
            if run.task.only_changed and not any(one.difference() for one in fingerprinters.values()):
                return dict.fromkeys(checks, CheckResult(0, unchanged=True))
            taken = {check: one.take(effort_for(run.task)) for check, one in fingerprinters.items()}
            runner.fetch(sessions)
            results = runner.run_all()
    for check, result in results.items():
        passes.note(check, taken[check] if result.passed else None)
    return results


def require_passed(results: dict[Check, CheckResult]) -> dict[Check, CheckResult]:
    if not all(result.passed for result in results.values()):
        raise Blocked(results)
    return results


class CheckRunner:
    def __init__(
        self, run: Run, checks: Sequence[Check], upstreams: Mapping[str, Upstream], *, blocking: bool = False
    ) -> None:
        """If `blocking`, it is told where the model's unpublished rows are, and so fetches none of its stored ones."""
        self.run, self.checks, self.blocking = run, checks, blocking
        self.inputs = [Inputs(run, check, upstreams, without=check.model if blocking else None) for check in checks]
        self.located: dict[str, Relation] = {}

    @property
    def connections(self) -> list[str]:
        return [name for inputs in self.inputs for name in inputs.connections]

    def fetch(self, sessions: Mapping[str, Session]) -> None:
        """Copy what lies in other databases. Called outside a transaction."""
        self.sessions = sessions
        for inputs in self.inputs:
            for name in set(inputs.copied) - self.located.keys():
                # The model's own copy of that upstream may hold only new rows.
                self.located[name] = inputs.copy_one(
                    sessions, name, f"_teal_tested_{len(self.located)}" if self.blocking else None
                )

    def run_all(self) -> dict[Check, CheckResult]:
        if not self.checks:
            return {}
        suspects = self._rules.suspects(check for check in self.checks if isinstance(check, ColumnCheck))
        check_results = dict.fromkeys(self.checks, CheckResult(0))
        for check in (check for check in self.checks if not isinstance(check, ColumnCheck) or check in suspects):
            with self.query_of(check) as query:
                is_freshness = isinstance(check, FreshnessCheck)
                check_results[check] = (
                    self._freshness.result() if is_freshness else failing_rows_of(self._session, query)
                )
        return check_results

    @contextmanager
    def query_of(self, check: Check) -> Iterator[str]:
        """Give the query for a check's failing rows, and an error in the block the check's place."""
        try:
            if isinstance(check, ColumnCheck):
                yield self._rules.failing_rows(check)
            elif isinstance(check, FreshnessCheck):
                yield self._freshness.failing_rows()
            else:
                assert isinstance(check, SqlCheck)
                references = {name: self._session.backend.spell_relation(one) for name, one in self.located.items()}
                rendered = render(self.run.project, check, self.run.task, references=references)
                with rendered.locating(query := rendered.query()):
                    yield query.text
        except DatabaseError as error:
            raise mistake(check.place, f"The test {check.name} cannot run: {error}") from None

    @property
    def _session(self) -> Session:
        return self.sessions[self.checks[0].connection]

    @cached_property
    def _rules(self) -> ColumnTests:
        return ColumnTests(self._session, self.run.project.models[self.checks[0].model], self._locate)

    @cached_property
    def _freshness(self) -> FreshnessTest:
        (check,) = self.checks
        assert isinstance(check, FreshnessCheck)
        return FreshnessTest(self._session, check, Rows.of(self._session, self._locate(check.model)[1], "").relation)

    def enforce(self, unpublished: Relation | None) -> dict[Check, CheckResult]:
        """Test the model's rows as they would be published, and raise Blocked if they must not be."""
        if unpublished and self.checks:
            self.located[self.checks[0].model] = unpublished
        results, passes = self.run_all(), Passes.of(self.run)
        passes.forget_blocked(results)
        for check, result in results.items():
            if not result.passed:
                passes.note_blocked(check, result)
        return require_passed(results)

    def _locate(self, name: str) -> tuple[Model, Relation]:
        model = self.run.project.models[name]
        return model, self.located.get(name) or self.run.project.resolver.relation(model)


def failing_rows_of(session: Session, query: str) -> CheckResult:
    """Count the rows of a query that should return none, and fetch the first."""
    count = int(session.value(f"SELECT count(*) FROM {subquery(query)}"))
    if not count:
        return CheckResult(0)
    columns, rows = session.preview(query, SAMPLE_ROWS)
    # Masked before it is cut, or the start of a secret would survive.
    sample = [[cell and mask(cell)[:_CELL_LENGTH] for cell in row] for row in rows]
    return CheckResult(count, [mask_name(name) for name in columns], sample)
