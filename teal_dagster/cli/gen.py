"""`gen` and `clean`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.check import check
from teal_dagster.cli.options import location_options, with_project
from teal_dagster.operations.authoring.generated import DEFINITIONS, DOCKERFILE, GRAPH, README

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("gen")
@click.option("--model", metavar="NAME", help="Check this model, with what it reads, and write nothing.")
@with_project
def gen_command(project: Project, model: str | None) -> None:
    """Check the project, then write its docs, and once only a definitions.py and a Dockerfile."""
    from teal_dagster.operations.authoring import texts
    from teal_dagster.operations.explain import plan_of
    from teal_dagster.project.selection import select

    if model:
        check(project, select(project, [f"+{project.model(model).name}"]))
        return
    check(project, project.models)
    plan = plan_of(project)
    for file, text in {
        README: texts.readme(project, plan),
        GRAPH: plan.mermaid(),
        DEFINITIONS: texts.definitions(project.config_file),
        DOCKERFILE: texts.dockerfile(project),
    }.items():
        click.echo(file.write(project.root, text))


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
    from teal_dagster.project.files import project_root

    root = project_root(project_path)
    # Teal's options for one model's file and for Go files name nothing of ours.
    docs = not (clean_main or clean_dockerfile or go_files) and model == "*"
    asked = {README: docs, GRAPH: docs, DEFINITIONS: clean_main, DOCKERFILE: clean_dockerfile}
    done = [line for file, wanted in asked.items() if wanted or clean_all for line in file.remove(root)]
    click.echo("\n".join(done) or "Nothing to remove.")
