"""Removes old runs from a Dagster instance, and leaves every asset's status as it is."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import dagster as dg
from dagster._core.execution.backfill import BULK_ACTION_TERMINAL_STATUSES
from dagster._core.storage.dagster_run import IN_PROGRESS_RUN_STATUSES
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.runs import SqlRunStorage
from dagster._core.storage.runs.schema import SnapshotsTable as Snapshots
from dagster._core.storage.tags import BACKFILL_ID_TAG, RUN_KEY_TAG, SENSOR_NAME_TAG
from sqlalchemy import select

from teal_dagster.dagster_ext.event_log.events import EventLog, batches, compact, sqlite_file
from teal_dagster.errors import UsageError

_PAGE = 500
#: A run that is in progress and has kept its status for longer is taken to have died.
_LONGEST_RUN = timedelta(days=1)


@dataclass(frozen=True)
class Scope:
    """The runs of these jobs, and any other that was to build or to check one of these assets."""

    jobs: Collection[str]
    assets: Collection[dg.AssetKey]


@dataclass(frozen=True)
class Pruned:
    removed: int = 0
    #: Old runs that stay listed, with only the events that are still needed.
    trimmed: int = 0
    #: Whether SQLite's shared files were left at their size, so as not to stall a run.
    compaction_waits: bool = False


@dataclass(frozen=True)
class _Run:
    """Little enough of a run that all of an instance's fit into memory."""

    id: str
    job: str
    #: Shared by a run and its re-executions.
    family: str
    is_old: bool
    sensor: str | None
    has_run_key: bool
    snapshots: tuple[str | None, str | None]


def prune(instance: dg.DagsterInstance, before: datetime, scope: Scope | None, *, dry_run: bool = False) -> Pruned:
    events, runs = instance.event_log_storage, instance.run_storage
    if not (isinstance(events, SqlEventLogStorage) and isinstance(runs, SqlRunStorage)):
        raise UsageError("This Dagster instance does not keep its history in SQLite, PostgreSQL or MySQL.")
    log = EventLog(events)
    old = _prunable(list(_runs(instance, before)))
    if scope:
        ours = log.runs_of(scope.assets)
        old = [run for run in old if run.job in scope.jobs or run.id in ours]
    latest = log.latest_by_run()
    # A sensor would ask again for a run key that no run has.
    removed = {run for run in old if run.id not in latest and not (run.sensor and run.has_run_key)}
    if dry_run:
        return Pruned(len(removed), len(old) - len(removed))
    check_results = log.check_results_by_run()
    for run in old:
        kept = latest.get(run.id)
        instance.compute_log_manager.delete_logs(prefix=[run.id])
        log.delete_check_results(check_results.get(run.id, set()) - (kept.check_results if kept else set()))
        log.trim(run.id, kept)
        # Last, so that the next pruning finishes one that was interrupted.
        if run in removed:
            if events.supports_global_concurrency_limits:
                events.free_concurrency_slots_for_run(run.id)
            runs.delete_run(run.id)
    if removed:
        _delete_snapshots(instance, runs, {one for run in removed for one in run.snapshots if one}, before)
    return Pruned(len(removed), len(old) - len(removed), compaction_waits=not _compact(instance, events, runs))


def _runs(instance: dg.DagsterInstance, before: datetime) -> Iterator[_Run]:
    """Give every run, the newest first."""
    backfills = {one.backfill_id for one in instance.get_backfills() if one.status not in BULK_ACTION_TERMINAL_STATUSES}
    cursor = None
    while page := instance.get_run_records(limit=_PAGE, cursor=cursor):
        for record in page:
            run, ended = record.dagster_run, record.end_time or record.update_timestamp.timestamp()
            yield _Run(
                run.run_id,
                run.job_name,
                run.root_run_id or run.run_id,
                run.is_finished and ended < before.timestamp() and run.tags.get(BACKFILL_ID_TAG) not in backfills,
                run.tags.get(SENSOR_NAME_TAG),
                RUN_KEY_TAG in run.tags,
                (run.job_snapshot_id, run.execution_plan_snapshot_id),
            )
        cursor = page[-1].dagster_run.run_id


def _prunable(runs: list[_Run]) -> list[_Run]:
    """A re-execution reads the events of the runs before it, and a sensor those of its last run."""
    last_of_sensor = {run.sensor: run for run in reversed(runs) if run.sensor}
    needed = {run.family for run in runs if not run.is_old} | {run.family for run in last_of_sensor.values()}
    return [run for run in reversed(runs) if run.family not in needed]


def _delete_snapshots(instance: dg.DagsterInstance, storage: SqlRunStorage, freed: set[str], before: datetime) -> None:
    """Delete the definitions of jobs and plans that no run uses. A newer one may be of a run that is being created."""
    with storage.connect() as connection:
        ids = {row.snapshot_id: row.id for row in connection.execute(select(Snapshots.c.snapshot_id, Snapshots.c.id))}
    newest = max((ids[one] for one in freed if one in ids), default=0)
    unused = {one for one, row_id in ids.items() if row_id <= newest}
    used = {run.snapshots for run in _runs(instance, before)}
    unused -= {one for pair in used for one in pair}
    for job in {job for job, _ in used if job and job in ids} if unused else ():
        # That of a selection points to the whole job's.
        if lineage := instance.get_job_snapshot(job).lineage_snapshot:
            unused.discard(lineage.parent_snapshot_id)
    # Reading those took a while, in which runs may have started.
    unused -= {
        one for run in instance.get_runs(limit=_PAGE) for one in (run.job_snapshot_id, run.execution_plan_snapshot_id)
    }
    with storage.connect() as connection:
        for batch in batches(list(unused)):
            connection.execute(Snapshots.delete().where(Snapshots.c.snapshot_id.in_(batch)))


def _compact(instance: dg.DagsterInstance, events: SqlEventLogStorage, runs: SqlRunStorage) -> bool:
    """Return False if it has to wait: it locks each file for longer than a run's writes may be willing to."""
    with events.index_connection() as index, runs.connect() as run_list:
        files = [file for file in map(sqlite_file, (index, run_list)) if file]
    running = dg.RunsFilter(statuses=IN_PROGRESS_RUN_STATUSES, updated_after=datetime.now(UTC) - _LONGEST_RUN)
    if files and instance.get_runs_count(running):
        return False
    for file in files:
        compact(file)
    return True
