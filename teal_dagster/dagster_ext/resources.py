"""The resource that holds one run's settings and open databases."""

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
}


def run_resource(project: Project) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_CONFIG, description=f"The task and the connections of the Teal project {project.name}.")
    def teal_run(context: dg.InitResourceContext) -> Iterator[Run]:
        with Run(project, _task(project, context)) as run:
            yield run

    return teal_run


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
