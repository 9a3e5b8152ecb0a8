"""Remembers on which inputs each test last passed, or which rows it blocked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from teal_dagster.engine.changes.fingerprints import Fingerprinter
from teal_dagster.engine.changes.marks import Effort
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.results import CheckResult
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import BlockedRows, Fingerprint, Record
from teal_dagster.errors import TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.resolver import Relation

T = TypeVar("T")


class Passes:
    """Stored when the run ends, all in one record. Those that a kill loses only make their tests run again."""

    def __init__(self, run: Run) -> None:
        self.run, self.project = run, run.project
        self._stored: dict[str, Mapping[str, Fingerprint]] = {}
        self._new: defaultdict[str, dict[str, Fingerprint | None]] = defaultdict(dict)
        self._blocked: defaultdict[str, dict[str, BlockedRows | None]] = defaultdict(dict)

    @classmethod
    def of(cls, run: Run) -> Passes:
        return run.part(cls)

    def fingerprinter(self, subjects: Subjects, check: Check) -> Fingerprinter:
        home = self._home(check)
        if home not in self._stored and (session := subjects.session(home)):
            self._stored[home] = records.peek(session, self._relation).passes
        return Fingerprinter(subjects, check, self._stored.get(home, {}).get(_key(check)), self.run.task.window)

    def note(self, check: Check, passed_on: Fingerprint | None) -> None:
        self._new[self._home(check)][_key(check)] = passed_on
        self.forget_blocked([check])

    def note_blocked(self, check: Check, result: CheckResult) -> None:
        # Without its last pass, `--changed` runs the test again, which is what clears these rows.
        self.note(check, None)
        self._blocked[self._home(check)][_key(check)] = BlockedRows(
            at=datetime.now(UTC), count=result.failing_rows, columns=result.columns, sample=result.sample
        )

    def forget_blocked(self, checks: Iterable[Check]) -> None:
        for check in checks:
            if check.blocking:
                self._blocked[self._home(check)][_key(check)] = None

    def blocked(self, check: Check, notify: Notify) -> BlockedRows | None:
        if not (check.blocking and self.run.backend(home := self._home(check)).exists()):
            return None
        with self.run.session(home, notify) as session:
            return records.peek(session, self._relation).blocked.get(_key(check))

    def note_all(self, subjects: Subjects, passed: Iterable[Check], effort: Effort) -> None:
        for check in passed:
            self.note(check, self.fingerprinter(subjects, check).take(effort))

    def close(self) -> None:
        for connection in {*self._new, *self._blocked}:
            passes, blocked = self._new[connection], self._blocked[connection]
            with suppress(TealError), self.run.session(connection, lambda _: None) as session:
                if any(blocked.values()):
                    records.prepare(self.run, session)
                if session.kind(records.table(self.project.env)):
                    with session.turn(self._relation):
                        before = records.read(session, self._relation)
                        old = before or Record()
                        record = Record(
                            passes=self._merged(old.passes, passes), blocked=self._merged(old.blocked, blocked)
                        )
                        records.write(session, self._relation, record, before)

    def _merged(self, old: Mapping[str, T], new: Mapping[str, T | None]) -> dict[str, T]:
        current = set(map(_key, self.project.checks))
        return {key: one for key, one in {**old, **new}.items() if one and key in current}

    @property
    def _relation(self) -> Relation:
        return self.project.resolver.tests_record(self.project.name)

    def _home(self, check: Check) -> str:
        return home_connection(self.project, self.project.models[check.model])


def _key(check: Check) -> str:
    return f"{check.model} {check.name}"
