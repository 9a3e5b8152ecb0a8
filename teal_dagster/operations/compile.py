"""Renders the SQL of a model or test without opening a database."""

from __future__ import annotations

from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import Notify, Run, remember_template_secrets
from teal_dagster.engine.task import Task, command_task
from teal_dagster.errors import UsageError
from teal_dagster.operations.check import Binder
from teal_dagster.project.checks import SqlCheck
from teal_dagster.project.model import SqlModel
from teal_dagster.project.project import Project
from teal_dagster.project.selection import select
from teal_dagster.secrets import mask
from teal_dagster.teckel.compiler import Compiler, NoCatalog
from teal_dagster.teckel.model import OutputModel
from teal_dagster.teckel.step import NeedsData


def compile_sql(project: Project, name: str, task: Task, notify: Notify, *, incremental: bool) -> str:
    remember_template_secrets(project)
    node = project.find(name)
    if isinstance(node, OutputModel):
        return mask(_pipeline_sql(project, node, notify))
    if not isinstance(node, SqlModel | SqlCheck):
        raise UsageError(f"{name} is a seed, a Python asset or a column's test, and has no SQL file.")
    return mask(render(project, node, task, is_incremental=lambda: incremental).text).strip()


def _pipeline_sql(project: Project, model: OutputModel, notify: Notify) -> str:
    """Take the columns from stand-ins in memory, as `check` does, or else do without them."""
    with Run(project, command_task(project)) as run:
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
