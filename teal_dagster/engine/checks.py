"""Runs tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from teal_dagster.backends.session import Session, subquery
from teal_dagster.engine.failures import blaming
from teal_dagster.engine.inputs import Inputs
from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.sources import Source
from teal_dagster.project.model import Check
from teal_dagster.project.secrets import mask

SAMPLE_ROWS = 10
_CELL_LENGTH = 200


@dataclass(frozen=True)
class Verdict:
    failing_rows: int
    columns: list[str] = field(default_factory=list)
    sample: list[list[str | None]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failing_rows


def run_check(run: Run, check: Check, sources: Mapping[str, Source], notify: Notify) -> Verdict:
    with blaming(check.place.file):
        inputs = Inputs(run, check, sources)
        with run.sessions(inputs.connections, notify) as sessions:
            script = render(run.project, check, run.task, copied=inputs.sources)
            inputs.copy(sessions, script)
            with script.locating(query := script.query()):
                return judge(sessions[check.connection], query.text)


def judge(session: Session, query: str) -> Verdict:
    """Count the rows of a query that should return none, and fetch the first."""
    count = int(session.value(f"SELECT count(*) FROM {subquery(query)}"))
    if not count:
        return Verdict(0)
    columns, rows = session.preview(query, SAMPLE_ROWS)
    # Masked before it is cut, or the start of a secret would survive.
    sample = [[cell and mask(cell)[:_CELL_LENGTH] for cell in row] for row in rows]
    return Verdict(count, [mask(name) for name in columns], sample)
