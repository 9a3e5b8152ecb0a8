"""How a partitioned model's rows reach its table: one window of time is replaced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family
from teal_dagster.engine import advice
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append
from teal_dagster.engine.partitions import count_by_partition, time_column, window_condition
from teal_dagster.engine.run import Notify
from teal_dagster.engine.schema_changes import Batch
from teal_dagster.engine.state import records
from teal_dagster.engine.state.record import Record
from teal_dagster.engine.task import Task
from teal_dagster.project.findings import mistake
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Partitions, Window, splits_repeated_hour
from teal_dagster.project.project import Project


class ReplaceWindow(Append):
    def __init__(
        self, draft: Draft, model: Model, indexes: Indexes, partitions: Partitions, window: Window, notify: Notify
    ) -> None:
        super().__init__(draft, model, indexes)
        self.partitions, self.window, self.notify = partitions, window, notify

    def _replace(self, query: str) -> int:
        return super()._replace(self._inside(Batch.of(self.session, query)).query)

    def next(self, batch: Batch) -> int:
        batch = self._inside(batch)
        self._reshape(batch, self._stored())
        self.draft.delete(self._condition(self._stored()))
        return self.draft.append(batch.columns, batch.query)

    def _inside(self, batch: Batch) -> Batch:
        session, condition = self.session, self._condition(batch.columns)
        name = time_column(self.model, batch.columns).name
        counts = f"count({session.quote(name)}), count(CASE WHEN {condition} THEN 1 END)"
        timed, inside = map(int, session.rows(f"SELECT {counts} FROM {session.sql(batch.staged())}")[0])
        if untimed := batch.count() - timed:
            problem = f"'{name}' is NULL in {_rows(untimed)}, which no partition can hold, so nothing was written."
            raise mistake(self.model.profile.at("partition_by"), f"{problem} Filter them out, or give them a time.")
        if outside := timed - inside:
            self.notify(f"{self.model.name} left out {_rows(outside)} whose '{name}' lies outside the window.")
        return Batch(session, f"{batch.select('*')} WHERE {condition}", batch.columns)

    def _condition(self, columns: Sequence[Column]) -> str:
        column, window, partitions = time_column(self.model, columns), self.window, self.partitions
        if column.type.family is not Family.TIMESTAMPTZ and any(map(splits_repeated_hour, (window.start, window.end))):
            both = Window(
                partitions.outside_repeated_hour(window.start, -1), partitions.outside_repeated_hour(window.end, 1)
            )
            raise mistake(
                self.model.profile.at("partition_by"),
                f"The window holds only one of two hours with the same time on the clock, and '{column.name}' has no "
                f"time zone to tell them apart. Run both: {advice.partitions(partitions.keys(both))}.",
            )
        return window_condition(self.session, self.model, columns, window)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def window_for(project: Project, model: Model, task: Task, newest: datetime | None) -> Window:
    assert project.partitions
    asked = task.window or project.partitions.everything()
    return project.partitions.due(asked, newest, model.profile.lookback) if task.catches_up and newest else asked


def partition_row_counts(
    project: Project, session: Session, model: Model, task: Task, built: Window | None
) -> dict[str, int]:
    """Count the partitions that a run records: those it built, or else those it was asked for."""
    partitions, relation = project.partitions, project.resolver.relation(model)
    assert partitions
    window = built or window_for(project, model, task, None)
    if task.catches_up and (not built or built.is_empty):
        window = Window(partitions.shifted(window.end, -1), window.end)
    return count_by_partition(session, relation, time_column(model, session.columns(relation)), partitions, window)


def newest_built(project: Project, session: Session, model: Model, record: Record) -> datetime | None:
    """Return the end of the newest partition that was built. Of a table that has no record of it, its rows tell."""
    if record.built_until:
        return record.built_until
    partitions, relation = project.partitions, project.resolver.relation(model)
    assert partitions
    columns = session.columns(relation)
    name = session.quote(time_column(model, columns).name)
    complete = window_condition(session, model, columns, partitions.complete())
    query = f"SELECT {session.as_text(name)} FROM {session.sql(relation)} AS t WHERE {complete} ORDER BY t.{name} DESC"
    for (text,) in session.rows(f"{query} LIMIT 1"):
        moment = datetime.fromisoformat(text)
        aware = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(partitions.timezone))
        return partitions.shifted(partitions.start_of(aware), 1)
    return None


def progress(
    project: Project,
    model: Model,
    sessions: Mapping[str, Session],
    before: Record,
    newest: datetime | None,
    window: Window,
) -> dict[str, datetime | None]:
    """Return the fields of the record that say what is still due once a window is built."""
    final = _final_until(project, model, sessions, window)
    ends = [before.incomplete_until if newest else None, window.end if _before(final, window.end) else None]
    incomplete_until = max(filter(None, ends), key=datetime.timestamp, default=None)
    if newest:
        # A later window must not carry the mark past a partition that has yet to be completed.
        leaps = incomplete_until and _before(newest, incomplete_until) and _before(newest, window.start)
        final = newest if leaps or _before(final, newest) else final
    return {"built_until": final, "incomplete_until": incomplete_until}


def _before(first: datetime, second: datetime) -> bool:
    return first.timestamp() < second.timestamp()


def _final_until(project: Project, model: Model, sessions: Mapping[str, Session], window: Window) -> datetime:
    """A partition stays due while it is under way, or while an upstream model has yet to build all of it."""
    ends = [window.complete_end]
    for name in reach(model.upstreams, lambda name: _through(project.models[name])):
        upstream = project.models[name]
        at_hand = (one for key, one in sessions.items() if project.same_database(key, upstream.connection))
        if upstream.profile.partition_by and (session := next(at_hand, None)):
            ends += filter(None, [records.peek(session, project.resolver.relation(upstream)).built_until])
    return min(ends, key=datetime.timestamp)


def _through(model: Model) -> Sequence[str]:
    return [] if model.profile.partition_by else list(model.upstreams)
