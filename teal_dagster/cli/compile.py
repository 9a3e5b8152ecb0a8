from __future__ import annotations

from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, open_run, print_warnings, task_options, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.project.project import Project
    from teal_dagster.teckel.model import OutputModel


@click.command("compile")
@click.argument("name")
@click.option("--incremental", is_flag=True, help="Render as if IsIncremental() were true.")
@task_options
@with_project
def compile_command(project: Project, name: str, incremental: bool, task_name: str, input_data: str) -> None:
    """Print the SQL of a model or test. Opens no database."""
    from teal_dagster.engine.rendering import render
    from teal_dagster.engine.run import remember_template_secrets
    from teal_dagster.engine.task import Task, default_task_name, parse_input
    from teal_dagster.project.checks import SqlCheck
    from teal_dagster.project.model import SqlModel
    from teal_dagster.secrets import mask
    from teal_dagster.teckel.model import OutputModel

    print_warnings(project)
    remember_template_secrets(project)
    task = Task(task_name or default_task_name(project), input=parse_input(input_data))
    node = project.find(name)
    if isinstance(node, OutputModel):
        click.echo(mask(_pipeline_sql(project, node)))
        return
    if not isinstance(node, SqlModel | SqlCheck):
        raise UsageError(f"{name} is a Python asset or a column's test, and has no SQL file.")
    click.echo(mask(render(project, node, task, is_incremental=lambda: incremental).text).strip())


def _pipeline_sql(project: Project, model: OutputModel) -> str:
    """Take the columns from stand-ins in memory, as `check` does, or else do without them."""
    from teal_dagster.operations.check import Binder
    from teal_dagster.project.selection import select
    from teal_dagster.teckel.compiler import Compiler, NoCatalog
    from teal_dagster.teckel.step import NeedsData

    with open_run(project) as run:
        binder = Binder(run, notify, connect=False)
        binder.check(select(project, [f"+{model.name}"])).findings.raise_errors()
    if model.name in binder.queries:
        return binder.queries[model.name]
    why = binder.report.unchecked[model.name]
    try:
        query = Compiler(model.pipeline, str, NoCatalog()).query(model.output.source)
    except NeedsData:
        raise UsageError(f"The SQL of {model.name} depends on its inputs' columns, and {why}.") from None
    notify(f"The inputs' columns are not known ({why}), so this SQL assumes that none clash or are replaced.")
    return query
