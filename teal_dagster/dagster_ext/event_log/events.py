"""Finds the latest events of assets and checks, and deletes a run's other events."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.events import EVENT_TYPE_TO_PIPELINE_RUN_STATUS
from dagster._core.storage.event_log import SqlEventLogStorage, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as Checks
from dagster._core.storage.event_log.schema import AssetEventTagsTable as Tags
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as Events
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import func, select

_BATCH = 500
_RUN_STATUSES = {kind.value for kind in EVENT_TYPE_TO_PIPELINE_RUN_STATUS}
# An asset's page asks for the times of the step that built it.
_STEP_STATUSES = {"STEP_START", "STEP_SUCCESS", "STEP_FAILURE", "STEP_SKIPPED"}
# SQLite holds an asset's event twice, under two ids.
_IDENTITY = (Events.c.step_key, Events.c.dagster_event_type, Events.c.asset_key, Events.c.partition, Events.c.timestamp)


@dataclass
class Latest:
    """What one run holds that no later run has replaced."""

    events: set[tuple[Any, ...]] = field(default_factory=set)
    check_results: set[int] = field(default_factory=set)


class EventLog:
    def __init__(self, storage: SqlEventLogStorage) -> None:
        self.storage = storage

    def latest_by_run(self) -> dict[str, Latest]:
        latest: defaultdict[str, Latest] = defaultdict(Latest)
        is_plan = Events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value
        is_build = Events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION.value
        with self.storage.index_connection() as connection:
            # SQLite would use the highest id again, and sensors that have passed it would miss events.
            events = {connection.scalar(select(func.max(Events.c.id)))}
            others = select(func.max(Events.c.id)).where(Events.c.asset_key.is_not(None), ~is_plan, ~is_build)
            events.update(
                connection.scalars(others.group_by(Events.c.asset_key, Events.c.dagster_event_type, Events.c.partition))
            )
            events |= _current(connection, Events, [Events.c.asset_key], is_plan, is_build)
            is_planned = Checks.c.execution_status == "PLANNED"
            checks = _current(connection, Checks, [Checks.c.asset_key, Checks.c.check_name], is_planned, ~is_planned)
            for batch in batches(list(checks)):
                results = select(Checks.c.run_id, Checks.c.id, Checks.c.evaluation_event_storage_id)
                for run_id, row_id, event_id in connection.execute(results.where(Checks.c.id.in_(batch))):
                    latest[run_id].check_results.add(row_id)
                    events.add(event_id)
            for batch in batches(list(events - {None})):
                query = select(Events.c.run_id, *_IDENTITY).where(Events.c.id.in_(batch))
                for run_id, *identity in connection.execute(query):
                    latest[run_id].events.add(tuple(identity))
        return dict(latest)

    def runs_of(self, keys: Collection[dg.AssetKey]) -> set[str]:
        """Return the runs that were to build or to check any of these assets."""
        with self.storage.index_connection() as connection:
            return {
                run_id
                for table in (Events, Checks)
                for batch in batches([key.to_string() for key in keys])
                for (run_id,) in connection.execute(
                    select(table.c.run_id).where(table.c.asset_key.in_(batch)).distinct()
                )
            }

    def check_results_by_run(self) -> dict[str, set[int]]:
        """Read once, since no index leads from a run to its checks."""
        found = defaultdict(set)
        with self.storage.index_connection() as connection:
            for run_id, row_id in connection.execute(select(Checks.c.run_id, Checks.c.id)):
                found[run_id].add(row_id)
        return found

    def delete_check_results(self, ids: Collection[int]) -> None:
        with self.storage.index_connection() as connection:
            _delete(connection, Checks.c.id, list(ids))

    def trim(self, run_id: str, latest: Latest | None) -> None:
        """Delete a run's events, but for the latest and for the statuses that go with them."""
        if isinstance(self.storage, SqliteEventLogStorage):
            file = Path(self.storage.path_for_shard(run_id))
            if latest is None:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{file}{suffix}").unlink(missing_ok=True)
            elif file.exists():
                with self.storage.run_connection(run_id) as connection:
                    _delete(connection, Events.c.id, _outdated(connection, run_id, latest))
                compact(file)
        with self.storage.index_connection() as connection:
            ids = _outdated(connection, run_id, latest)
            _delete(connection, Tags.c.event_id, ids)
            _delete(connection, Events.c.id, ids)


def _current(
    connection: sqlalchemy.Connection,
    table: sqlalchemy.Table,
    subject: Sequence[sqlalchemy.Column[Any]],
    is_plan: sqlalchemy.ColumnElement[bool],
    is_result: sqlalchemy.ColumnElement[bool],
) -> set[int]:
    """Return the ids of each partition's last result, of the plans that no result followed, and of the last plan."""

    def last(condition: sqlalchemy.ColumnElement[bool]) -> dict[tuple[tuple[str, ...], str | None], int]:
        query = select(func.max(table.c.id), table.c.partition, *subject).where(condition)
        rows = connection.execute(query.group_by(*subject, table.c.partition))
        return {(tuple(name), partition): row_id for row_id, partition, *name in rows}

    results, plans = last(is_result), last(is_plan)
    last_plans = {name: plans[name, partition] for name, partition in sorted(plans, key=plans.__getitem__)}
    # A partitioned run plans its partition even for an asset that has none.
    unanswered = (
        row_id
        for (name, partition), row_id in plans.items()
        if row_id > max(results.get((name, partition), 0), results.get((name, None), 0))
    )
    return {*results.values(), *unanswered, *last_plans.values()}


def _outdated(connection: sqlalchemy.Connection, run_id: str, latest: Latest | None) -> list[int]:
    rows = connection.execute(select(Events.c.id, *_IDENTITY).where(Events.c.run_id == run_id)).all()
    if latest is None:
        return [row.id for row in rows]
    steps = {step for step, *_ in latest.events}
    return [
        row.id
        for row in rows
        if tuple(row[1:]) not in latest.events
        and row.dagster_event_type not in _RUN_STATUSES
        and not (row.dagster_event_type in _STEP_STATUSES and row.step_key in steps)
    ]


def _delete(connection: sqlalchemy.Connection, column: sqlalchemy.Column[Any], values: Sequence[Any]) -> None:
    for batch in batches(values):
        connection.execute(column.table.delete().where(column.in_(batch)))


def batches(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))


def sqlite_file(connection: sqlalchemy.Connection) -> Path | None:
    if connection.dialect.name != "sqlite":
        return None
    return Path(connection.exec_driver_sql("PRAGMA database_list").all()[0].file)


def compact(file: Path) -> None:
    """Give the space of deleted rows back to the disk, which SQLite does not do by itself."""
    with closing(sqlite3.connect(file, SQLITE_BUSY_TIMEOUT_SECONDS, isolation_level=None)) as connection:
        if connection.execute("PRAGMA freelist_count").fetchall()[0][0]:
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
