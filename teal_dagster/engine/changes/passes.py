"""Remembers on which inputs each test last passed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from teal_dagster.engine.changes.fingerprints import Fingerprinter
from teal_dagster.engine.changes.marks import Effort
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.run import Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Fingerprint, Record
from teal_dagster.errors import TealError
from teal_dagster.project.checks import Check


class Passes:
    """Stored when the run ends, all in one record. Those that a kill loses only make their tests run again."""

    def __init__(self, run: Run) -> None:
        self.run, self.project = run, run.project
        self._stored: dict[str, Mapping[str, Fingerprint]] = {}
        self._new: defaultdict[str, dict[str, Fingerprint | None]] = defaultdict(dict)

    @classmethod
    def of(cls, run: Run) -> Passes:
        return run.part(cls)

    def fingerprinter(self, subjects: Subjects, check: Check) -> Fingerprinter:
        home = self._home(check)
        if home not in self._stored and (session := subjects.session(home)):
            self._stored[home] = records.peek(session, self.project.resolver.tests_record(self.project.name)).passes
        return Fingerprinter(subjects, check, self._stored.get(home, {}).get(_key(check)), self.run.task.window)

    def note(self, check: Check, passed_on: Fingerprint | None) -> None:
        self._new[self._home(check)][_key(check)] = passed_on

    def note_all(self, subjects: Subjects, passed: Iterable[Check], effort: Effort) -> None:
        for check in passed:
            self.note(check, self.fingerprinter(subjects, check).take(effort))

    def close(self) -> None:
        relation, current = self.project.resolver.tests_record(self.project.name), set(map(_key, self.project.checks))
        for connection, new in self._new.items():
            with suppress(TealError), self.run.session(connection, lambda _: None) as session:
                if session.kind(records.TABLE):
                    with session.turn(relation):
                        before = records.read(session, relation)
                        passes = {**(before.passes if before else {}), **new}
                        valid = {key: one for key, one in passes.items() if one and key in current}
                        records.write(session, relation, Record(passes=valid), before)

    def _home(self, check: Check) -> str:
        return home_connection(self.project, self.project.models[check.model])


def _key(check: Check) -> str:
    return f"{check.model} {check.name}"
