from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, open_run, task_options, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("diff")
@click.argument("names", nargs=-1, metavar="[SELECTION | A B]")
@click.option("--key", multiple=True, metavar="COLUMNS", help="Match rows by these.  [default: primary_key_fields]")
@click.option("--format", type=click.Choice(["text", "json", "markdown"], case_sensitive=False), default="text")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if anything differs.")
@task_options
@with_project
def diff_command(
    project: Project,
    names: tuple[str, ...],
    key: tuple[str, ...],
    format: str,
    exit_code: bool,
    task_name: str,
    input_data: str,
    variables: Mapping[str, str],
) -> None:
    """Compare an environment's models with production's, or the models A and B. Writes nothing."""
    from teal_dagster.cli.diff_formats import MarkdownFormat, TextFormat, as_json
    from teal_dagster.engine.task import command_task
    from teal_dagster.operations.diff import diff_environment, diff_models

    columns = [name.strip() for one in key for name in one.split(",")]
    if len(names) == 2:
        first, second = map(project.model, names)
        with open_run(project, task_name, input_data, variables, reading=[first, second]) as run:
            report = diff_models(run, first, second, columns, notify)
    elif project.env and len(names) < 2:
        report = diff_environment(
            project, command_task(project, task_name, input_data, variables), names, columns, notify
        )
    else:
        raise UsageError("Write `diff [SELECTION] --env NAME`, with commas inside the selection, or `diff A B`.")
    click.echo({"text": TextFormat().show, "json": as_json, "markdown": MarkdownFormat().show}[format](report))
    sys.exit(3 if exit_code and report.differs else 0)
