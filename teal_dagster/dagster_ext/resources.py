"""The resources that hold one run's settings and open databases."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

import dagster as dg

from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.names import TASK_NAME_TAG, Names
from teal_dagster.dagster_ext.partitions import FIRST_TAG, KEY_TAG, Calendar, catches_up
from teal_dagster.dagster_ext.retries import resumed
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.environments import placed_for
from teal_dagster.engine.materialize.refresh import check_refresh
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task, default_task_name, parse_input
from teal_dagster.errors import UsageError
from teal_dagster.project.project import Project
from teal_dagster.project.selection import select
from teal_dagster.project.variables import overrides
from teal_dagster.secrets import mask

_CONFIG = {
    "task_name": dg.Field(str, default_value="", description="TaskID in templates. By default <project>_<unix time>."),
    "input_data": dg.Field(str, default_value="", description="JSON for Input in templates."),
    "vars": dg.Field(dg.Permissive(), default_value={}, description="Values in place of those of `vars`, by name."),
    "full_refresh": dg.Field([str], default_value=[], description="Selections of models to build from nothing."),
    "changed": dg.Field(bool, default_value=False, description="Skip the models and tests that are up to date."),
    "frames_path": dg.Field(str, default_value="", description="Where the results of Python assets are stored."),
}


def run_resource(specs: Specs) -> dg.ResourceDefinition:
    names, project = specs.names, specs.project

    @dg.resource(config_schema=_CONFIG)
    def teal_run(context: dg.InitResourceContext) -> Iterator[Run]:
        task = _task(names, context)
        placed = reporting(lambda: _placed(specs, task, context)) if project.env else project
        with Run(placed, task, context.resource_config["frames_path"]) as run:
            yield run

    # Dagster maps config as it plans a run, so a mistake stops the launch before any asset is touched.
    description = f"The task and the connections of the Teal project {project.name}."
    return teal_run.configured(lambda config: _checked(names, config), _CONFIG, description)


def _placed(specs: Specs, task: Task, context: dg.InitResourceContext) -> Project:
    """In an environment, the run's own models are read there, like those that are there from the same code."""
    project, names, steps = specs.project, specs.names, _step_keys(context)
    run = context.run
    selected = run.asset_selection if run and (run.asset_selection or run.asset_check_selection) else None
    building = {
        name
        for name in project.models
        # A blocking test that is selected alone runs in its model's step.
        if names.model_step(name) in steps and (selected is None or specs.key(name) in selected)
    }
    checks = [check for check in project.checks if names.check_step(check) in steps]
    has_others = steps - {*map(names.model_step, building), *map(names.check_step, checks)}
    models = [model for name, model in project.models.items() if has_others or name in building]
    assert context.log
    return placed_for(project, task, [*models, *checks], context.log.warning, building)


def _step_keys(context: dg.InitResourceContext) -> set[str]:
    if not (context.instance and context.run and context.run.execution_plan_snapshot_id):
        return set()
    return set(
        context.instance.get_execution_plan_snapshot(context.run.execution_plan_snapshot_id).step_keys_to_execute
    )


def _checked(names: Names, config: dict[str, Any]) -> dict[str, Any]:
    project, key = names.project, "input_data"
    try:
        parse_input(config[key])
        key = "vars"
        overrides(project.variables, config[key])
        key = "full_refresh"
        refreshed = select(project, config[key])
        # A pattern may match models that are not in the run, so their own steps check them.
        for name in sorted(refreshed.intersection(config[key])):
            check_refresh(project, project.models[name], refreshed)
    except UsageError as error:
        message = f"resources.{names.run_resource}.config.{key}: {error}"
    else:
        return config
    raise dg.DagsterInvalidConfigError(mask(message), [], config)


def duckdb_resource(run_key: str, connection: str) -> dg.ResourceDefinition:
    @dg.resource(required_resource_keys={run_key}, description=f"A DuckDBResource on the connection '{connection}'.")
    def teal_duckdb(context: dg.InitResourceContext) -> object:
        from teal_dagster.dagster_ext.duckdb_resource import shared_resource

        return shared_resource(getattr(context.resources, run_key), connection)

    return teal_duckdb


def _task(names: Names, context: dg.InitResourceContext) -> Task:
    """Derive every value from the run itself, so that steps in different processes agree."""
    project = names.project
    config, instance, run = context.resource_config, context.instance, context.run
    record = instance.get_run_record_by_id(run.run_id) if instance and run else None
    created = record.create_timestamp if record else datetime.now(UTC)
    name = config["task_name"] or default_task_name(project, created.timestamp())
    task = Task(
        name, input=parse_input(config["input_data"]), full_refresh=frozenset(select(project, config["full_refresh"]))
    )
    task = replace(task, only_changed=config["changed"], variables=overrides(project.variables, config["vars"]))
    if not (instance and run):
        return task
    tags, resumes = {TASK_NAME_TAG: name}, resumed(instance, run)
    if project.partitions:
        calendar = Calendar(project.partitions)
        if not {KEY_TAG, FIRST_TAG} & run.tags.keys():
            # Launched with no window, as by `job launch`. The steps read it from this very object.
            tags |= calendar.tags(now=created)
            cast(dict[str, str], run.tags).update(tags)
        # The steps that a retry leaves out read their rows at the time of an earlier try.
        tries = filter(None, map(instance.get_run_record_by_id, resumes))
        began = min([created, *(one.create_timestamp for one in tries)])
        window = replace(calendar.window(run.tags, created), complete_until=project.partitions.complete(began).end)
        task = replace(task, window=window, catches_up=catches_up(run.tags))
    if record and not tags.items() <= record.dagster_run.tags.items():
        instance.add_run_tags(run.run_id, tags)
    if task.full_refresh and (steps := _step_keys(context)):
        left_out = {model for model in task.full_refresh if names.model_step(model) not in steps}
        task = replace(task, full_refresh=task.full_refresh - left_out)
        if left_out and context.log:
            context.log.warning(f"Not in this run, so not refreshed: {', '.join(sorted(left_out))}.")
    return replace(task, uuid=run.run_id, resumes=resumes)
