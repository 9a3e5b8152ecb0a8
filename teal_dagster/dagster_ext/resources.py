"""The resources that hold one run's settings and open databases."""

from __future__ import annotations

from collections.abc import Iterator

import dagster as dg

from teal_dagster.dagster_ext.names import TASK_NAME_TAG
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task, default_task_name, parse_input
from teal_dagster.project.model import Project
from teal_dagster.project.selection import select

_CONFIG = {
    "task_name": dg.Field(str, default_value="", description="TaskID in templates. By default <project>_<unix time>."),
    "input_data": dg.Field(str, default_value="", description="JSON for Input in templates."),
    "full_refresh": dg.Field([str], default_value=[], description="Selections of models to build from nothing."),
    "frames_path": dg.Field(str, default_value="", description="Where the results of Python assets are kept."),
}


def run_resource(project: Project) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_CONFIG, description=f"The task and the connections of the Teal project {project.name}.")
    def teal_run(context: dg.InitResourceContext) -> Iterator[Run]:
        with Run(project, _task(project, context), context.resource_config["frames_path"]) as run:
            yield run

    return teal_run


def duckdb_resource(run_key: str, connection: str) -> dg.ResourceDefinition:
    @dg.resource(required_resource_keys={run_key}, description=f"A DuckDBResource on the connection '{connection}'.")
    def teal_duckdb(context: dg.InitResourceContext) -> object:
        from teal_dagster.dagster_ext.duckdb_resource import shared_resource

        return shared_resource(getattr(context.resources, run_key), connection)

    return teal_duckdb


def _task(project: Project, context: dg.InitResourceContext) -> Task:
    """Derive every value from the run itself, so that steps in different processes agree."""
    config, instance = context.resource_config, context.instance
    record = instance.get_run_record_by_id(context.run.run_id) if instance and context.run else None
    name = config["task_name"] or default_task_name(project, record.create_timestamp.timestamp() if record else None)
    data, refresh = parse_input(config["input_data"]), frozenset(select(project, config["full_refresh"]))
    if not (instance and record):
        return Task(name, input=data, full_refresh=refresh)
    if record.dagster_run.tags.get(TASK_NAME_TAG) != name:
        instance.add_run_tags(record.dagster_run.run_id, {TASK_NAME_TAG: name})
    return Task(name, record.dagster_run.run_id, data, refresh)
