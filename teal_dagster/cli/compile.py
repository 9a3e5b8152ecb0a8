from __future__ import annotations

from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import print_warnings, task_options, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.project.model import Project


@click.command("compile")
@click.argument("name")
@click.option("--incremental", is_flag=True, help="Render as if IsIncremental() were true.")
@task_options
@with_project
def compile_command(project: Project, name: str, incremental: bool, task_name: str, input_data: str) -> None:
    """Print the SQL of a model or test. Opens no database."""
    from teal_dagster.engine.rendering import render
    from teal_dagster.engine.task import Task, default_task_name, parse_input
    from teal_dagster.project.secrets import mask

    print_warnings(project)
    task = Task(task_name or default_task_name(project), input=parse_input(input_data))
    node = project.find(name)
    if not node.template.text:
        raise UsageError(f"{name} is a Python asset or a column's test, and has no SQL file.")
    click.echo(mask(render(project, node, task, is_incremental=lambda: incremental).sql).strip())
