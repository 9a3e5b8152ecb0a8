from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, print_warnings, select_option, task_options, with_project
from teal_dagster.errors import UsageError
from teal_dagster.secrets import mask

if TYPE_CHECKING:
    from teal_dagster.operations.plan import Format
    from teal_dagster.project.project import Project


@click.command("explain")
@select_option
@click.option("--format", type=click.Choice(["text", "json", "mermaid"], case_sensitive=False), default="text")
@click.option("--changed", is_flag=True, help="Say why `run --changed` would run each model and test.")
@task_options
@with_project
def explain_command(
    project: Project,
    select: tuple[str, ...],
    format: Format,
    changed: bool,
    task_name: str,
    input_data: str,
    variables: Mapping[str, str],
) -> None:
    """Print what a run would do. Opens no database, except with --changed or --env."""
    print_warnings(project)
    from teal_dagster.engine.task import command_task
    from teal_dagster.operations.choose import choose_run, explain_changes
    from teal_dagster.operations.explain import plan_of

    task = command_task(project, task_name, input_data, variables)
    if not changed:
        request = choose_run(project, select, (), task=task, notify=notify)
        for note in request.notes:
            notify(note)
        click.echo(
            plan_of(
                project,
                {
                    *(one.name for one in request.models),
                    *(project.models.keys() - project.built.keys() if not select else ()),
                },
            ).show(format)
        )
        return

    if format == "mermaid":
        raise UsageError("--changed prints text or json.")
    found = explain_changes(project, select, task, notify)
    reasons = [(node.name, why and mask(why)) for node, why in found.items()]
    if format == "json":
        click.echo(json.dumps([{"name": name, "reason": why} for name, why in reasons], indent=2))
    else:
        click.echo("\n".join(f"{name}: {why or 'unchanged'}" for name, why in reasons))
