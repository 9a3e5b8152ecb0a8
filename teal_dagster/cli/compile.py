from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, print_warnings, task_options, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("compile")
@click.argument("name")
@click.option("--incremental", is_flag=True, help="Render as if IsIncremental() were true.")
@click.option("--partition", default="", metavar="KEY|FROM..TO", help="The window.  [default: all partitions]")
@task_options
@with_project
def compile_command(
    project: Project,
    name: str,
    incremental: bool,
    partition: str,
    task_name: str,
    input_data: str,
    variables: Mapping[str, str],
) -> None:
    """Print the SQL of a model or test. Opens no database, except with --env."""
    from teal_dagster.engine.environments import placed_for
    from teal_dagster.engine.task import command_task
    from teal_dagster.operations.compile import compile_sql

    print_warnings(project)
    task = command_task(project, task_name, input_data, variables)
    if partition:
        if not project.partitions:
            raise UsageError("--partition needs 'partitions' in profile.yaml.")
        task = replace(task, window=project.partitions.named(partition))
    project = placed_for(project, task, [project.find(name)], notify, building=[name])
    click.echo(compile_sql(project, name, task, notify, incremental=incremental))
