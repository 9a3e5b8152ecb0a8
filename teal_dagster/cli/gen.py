"""`gen` and `clean`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.check import check
from teal_dagster.cli.options import location_options, with_project

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("gen")
@click.option("--model", metavar="NAME", help="Check this model, with what it reads, and write nothing.")
@with_project
def gen_command(project: Project, model: str | None) -> None:
    """Check the project, then write its docs, and once only a definitions.py and a Dockerfile."""
    from teal_dagster.operations.gen import generate
    from teal_dagster.project.selection import select

    if model:
        check(project, select(project, [f"+{project.model(model).name}"]))
        return
    check(project, project.models)
    for line in generate(project):
        click.echo(line)


@click.command("clean")
@click.option("--clean-main", is_flag=True, help="Remove definitions.py.")
@click.option("--clean-dockerfile", is_flag=True, help="Remove the Dockerfile.")
@click.option("--clean-all", is_flag=True, help="Remove both, and the docs.")
@click.option("--model", default="*", hidden=True)
@click.option("--clean-main-ui", "--clean-go-mod", "go_files", is_flag=True, hidden=True)
@location_options
def clean_command(
    project_path: Path, clean_main: bool, clean_dockerfile: bool, clean_all: bool, model: str, go_files: bool, **_: str
) -> None:
    """Remove what `gen` wrote and nobody has edited: the docs, unless an option says otherwise."""
    from teal_dagster.operations.clean import clean

    # Teal's options for one model's file and for Go files name nothing of ours.
    docs = not (clean_main or clean_dockerfile or go_files) and model == "*"
    done = clean(
        project_path,
        docs=docs or clean_all,
        definitions=clean_main or clean_all,
        dockerfile=clean_dockerfile or clean_all,
    )
    click.echo("\n".join(done) or "Nothing to remove.")
