from __future__ import annotations

from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import print_warnings, select_option, with_project

if TYPE_CHECKING:
    from teal_dagster.operations.plan import Format
    from teal_dagster.project.project import Project


@click.command("explain")
@select_option
@click.option("--format", type=click.Choice(["text", "json", "mermaid"], case_sensitive=False), default="text")
@with_project
def explain_command(project: Project, select: tuple[str, ...], format: Format) -> None:
    """Print what a run would do. Opens no database."""
    from teal_dagster.operations.explain import explain

    print_warnings(project)
    click.echo(explain(project, select=select, format=format))
