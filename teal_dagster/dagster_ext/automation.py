"""The schedules and sensors of profile.yaml."""

# No postponed annotations here: Dagster inspects those of a schedule or sensor.
from functools import partial
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.partitions import KEY_TAG
from teal_dagster.dagster_ext.sensor_runs import follow_up
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.sensors import SensorCursor, poll
from teal_dagster.project.partitions import window_names
from teal_dagster.project.project import Project
from teal_dagster.project.selection import checks_for, select
from teal_dagster.project.triggers import Schedule, Sensor, Trigger


class _Busy(Exception):
    pass


def schedule(specs: Specs, entry: Schedule) -> dg.ScheduleDefinition:
    project = specs.project
    models = [project.models[name] for name in select(project, entry.select)]
    # Such a model has no partitions of its own to be behind with, and would be given all of time.
    one_window = any(any(map(window_names, model.templates)) and not model.profile.partition_by for model in models)

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if not (specs.calendar and any(model.profile.partition_by for model in models)):
            return dg.RunRequest()
        if not (tags := specs.calendar.tags(now=context.scheduled_execution_time)):
            return dg.SkipReason("No partition is complete yet.")
        if one_window:
            tags = specs.calendar.latest_tags(context.scheduled_execution_time)
        return dg.RunRequest(partition_key=tags.get(KEY_TAG), tags=tags)

    return dg.ScheduleDefinition(
        specs.names.trigger(entry),
        cron_schedule=entry.cron,
        execution_timezone=entry.timezone,
        job=_job(specs, entry),
        execution_fn=tick,
        default_status=dg.DefaultScheduleStatus(_status(specs, entry)),
    )


def sensor(specs: Specs, entry: Sensor) -> dg.SensorDefinition:
    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        before = reporting(partial(SensorCursor.parse, context.cursor))
        try:
            after = reporting(partial(_look, specs.project, entry, before))
        except _Busy as busy:
            return dg.SkipReason(str(busy))
        if after.fired == before.fired:
            return follow_up(context.instance, specs, entry, after)
        # A new change runs the whole selection, so it also covers one that is still pending.
        return dg.SensorResult([dg.RunRequest(after.run_key)], cursor=str(after))

    return dg.SensorDefinition(
        specs.names.trigger(entry),
        evaluation_fn=tick,
        job=_job(specs, entry),
        minimum_interval_seconds=entry.interval,
        description=f"Watches {', '.join(entry.files) or 'a query'}.",
        default_status=dg.DefaultSensorStatus(_status(specs, entry)),
    )


def _look(project: Project, entry: Sensor, memory: SensorCursor) -> SensorCursor:
    def do_not_wait(message: str) -> None:
        raise _Busy(message)

    with errors_in(str(entry.at("name"))):
        return poll(project, entry, memory, do_not_wait)


def _status(specs: Specs, entry: Trigger) -> str:
    return "RUNNING" if entry.enabled and not specs.project.env else "STOPPED"


def _job(specs: Specs, entry: Trigger) -> Any:
    project = specs.project
    keys = [
        specs.key(name) for name in sorted(select(project, entry.select)) if project.may_build(project.models[name])
    ]
    config = {"resources": {specs.names.run_resource: {"config": {"changed": True}}}} if entry.changed else None
    on_sources = (one for one in checks_for(project, select(project, entry.select)) if one.model not in project.built)
    selection = dg.AssetSelection.assets(*keys) | dg.AssetSelection.checks(*map(specs.check_key, on_sources))
    return dg.define_asset_job(specs.names.trigger_job(entry), selection, config=config)
