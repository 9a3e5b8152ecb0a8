from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, open_run, task_options, with_project
from teal_dagster.cli.tables import table_lines
from teal_dagster.secrets import mask, mask_name

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("show")
@click.argument("name")
@click.option("--query", is_flag=True, help="Run the model's or test's query, in place of reading stored rows.")
@click.option("--limit", type=click.IntRange(min=0), default=20, show_default=True)
@click.option("--offset", type=click.IntRange(min=0), default=0)
@task_options
@with_project
def show_command(
    project: Project,
    name: str,
    query: bool,
    limit: int,
    offset: int,
    task_name: str,
    input_data: str,
    variables: Mapping[str, str],
) -> None:
    """Print a model's stored rows or a test's failing rows. Writes nothing."""
    from teal_dagster.operations.show import Viewer
    from teal_dagster.project.checks import Check

    node = project.find(name)
    with open_run(project, task_name, input_data, variables, reading=[node]) as run:
        if name in run.project.borrowed and not query:
            notify(f"These are production's rows: the environment has no {name} from the code as it stands.")
        # One row more tells whether there are more.
        viewer = Viewer(run, notify, limit + 1, offset)
        if isinstance(node, Check):
            columns, rows = (None if query else viewer.blocked_rows(node)) or viewer.failing_rows(node)
        else:
            columns, rows = viewer.query_rows(node) if query else viewer.stored_rows(node)
    cells = [[cell and mask(cell) for cell in row] for row in rows[:limit]]
    click.echo("\n".join(table_lines([mask_name(name) for name in columns], cells)))
    if len(rows) > limit:
        notify(f"There are more rows; go on with --offset {offset + limit}.")
