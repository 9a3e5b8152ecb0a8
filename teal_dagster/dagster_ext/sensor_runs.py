"""Asks for runs on a sensor's latest change until one has succeeded."""

from __future__ import annotations

import time
from dataclasses import replace

import dagster as dg

from teal_dagster.dagster_ext.retries import Retry, attempts, retry_of
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.sensors import SensorCursor
from teal_dagster.project.selection import select
from teal_dagster.project.triggers import Sensor

_LONGEST_PAUSE_SECONDS = 3600


def follow_up(instance: dg.DagsterInstance, specs: Specs, entry: Sensor, cursor: SensorCursor) -> dg.SensorResult:
    """The tick that found no new change."""

    def skip(reason: str) -> dg.SensorResult:
        return dg.SensorResult(skip_reason=reason, cursor=str(cursor))

    def handled() -> dg.SensorResult:
        return dg.SensorResult(skip_reason="Nothing new, or still being written.", cursor=str(cursor.handled()))

    if not cursor.pending:
        return handled()
    asked = instance.get_runs(dg.RunsFilter(tags={"dagster/run_key": cursor.run_key}))
    launched = [run for run in asked if run.status != dg.DagsterRunStatus.NOT_STARTED]
    if not cursor.first_run:
        if not launched:
            # Dagster keeps the cursor even if it fails to launch the run. It launches a key only once.
            return dg.SensorResult([dg.RunRequest(cursor.run_key)], cursor=str(cursor))
        cursor = replace(cursor, first_run=launched[-1].run_id)
    if any(run.is_success for run in launched):
        return handled()

    records = attempts(instance, cursor.first_run)
    for run in (record.dagster_run for record in records):
        if _goes_on(run):
            return skip(f"Waiting for the run {run.run_id[:8]}.")
    ended = max((record.end_time or record.update_timestamp.timestamp() for record in records), default=0)
    pause = min(entry.interval * 2 ** (cursor.attempts - 1), _LONGEST_PAUSE_SECONDS)
    if (wait := ended + pause - time.time()) > 0 and not records[-1].dagster_run.is_success:
        return skip(f"The last run did not succeed. Trying again in {wait:.0f} s.")
    if cursor.is_settling:
        return skip("A file is still being written.")

    following = replace(cursor, attempts=cursor.attempts + 1)
    request = _request(specs, entry, retry_of(instance, cursor.first_run), following.run_key)
    return dg.SensorResult([request], cursor=str(following)) if request else handled()


def _goes_on(run: dg.DagsterRun) -> bool:
    """Whether it is under way, or Dagster's `run_retries` is about to take it up."""
    will_retry = run.tags.get("dagster/will_retry") == "true" and "dagster/auto_retry_run_id" not in run.tags
    return will_retry or not (run.is_finished or run.status == dg.DagsterRunStatus.NOT_STARTED)


def _request(specs: Specs, entry: Sensor, retry: Retry, run_key: str) -> dg.RunRequest | None:
    """From the project as it is now: the mend may have added or removed models and tests."""
    project = specs.project
    selected = set(select(project, entry.select))
    undone = [f"{name}+" for name in selected if specs.key(name) not in retry.done]
    models = selected.intersection(select(project, undone))
    checks = [
        specs.check_key(check)
        for check in project.checks
        if check.model in selected
        and (specs.check_key(check) not in retry.done or not models.isdisjoint((check.model, *check.waits_for)))
    ]
    if not (models or checks):
        return None
    return dg.RunRequest(
        run_key,
        run_config=retry.run_config,
        tags=retry.tags,
        asset_selection=[specs.key(name) for name in sorted(models)],
        asset_check_keys=checks,
    )
