"""What decides a model's or a test's rows, besides what it reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product

from teal_dagster.engine.changes.analysis import MODEL_SCHEMA, STAMP
from teal_dagster.engine.changes.marks import Files, digest
from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import backend_class
from teal_dagster.engine.task import Task, variables_of
from teal_dagster.project.checks import Check, ColumnCheck, FreshnessCheck, SqlCheck
from teal_dagster.project.loaded import LoadedModel, SeedModel
from teal_dagster.project.model import Model, SqlModel
from teal_dagster.project.partitions import Window
from teal_dagster.project.project import Project

#: The keys of a profile that change no row.
_NOT_SHAPING = {
    "name",
    "description",
    "tags",
    "owners",
    "pool",
    "tests",
    "columns",
    "retries",
    "asset_deps",
    "raw_upstreams",
    "lookback",
    "renamed_from",
    "in_env",
    "grants",
}
_NOT_SHAPING |= {"full_refresh", "connection"}
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
_TASK_NAMES = {"TaskID", "TaskUUID", "InstanceName", "InstanceUUID"}


@dataclass(frozen=True)
class Code:
    digest: str
    #: Each form of its SQL, with stand-ins for the models, the task and the window.
    queries: Sequence[str] = ()
    #: Whether the template does more with the task's name than print it.
    follows_task: bool = False


@dataclass(frozen=True)
class _Stamped(Task):
    @property
    def instance_uuid(self) -> str:
        return f"{STAMP}3"


def code_of(project: Project, node: Model | Check, task: Task) -> Code:
    if isinstance(node, FreshnessCheck):
        return Code(digest(node.name))
    if isinstance(node, ColumnCheck):
        is_scd2 = project.models[node.model].profile.strategy == "scd2"
        # The condition may read the clock or another table.
        picked = [f"SELECT 1 WHERE (\n{node.where}\n)"] if node.where else []
        return Code(
            digest(node.column, node.rule, node.values, node.parent, node.parent_column, is_scd2, *picked), picked
        )
    profile = (
        node.profile.model_dump_json(exclude=_NOT_SHAPING, exclude_defaults=True) if isinstance(node, Model) else ""
    )
    window = Window(_ANY_MOMENT, _ANY_MOMENT)
    stamped = _Stamped(**vars(replace(task, name=f"{STAMP}1", uuid=f"{STAMP}2", window=window)))
    if isinstance(node, Model):
        profile += "".join(_hooks(project, node, stamped))
    if not isinstance(node, SqlModel | SqlCheck):
        assert isinstance(node, Model)
        parts = [profile, node.code, sorted(node.reads), _python_context(project, node, task)]
        if isinstance(node, LoadedModel):
            parts.append([(column.name, column.type) for column in node.typed_columns])
        if isinstance(node, SeedModel):
            parts.append(Files([project.root / node.file], project.root).content)
        return Code(digest(*parts))
    queries = _rendered(project, node, stamped)
    follows_task = False
    if node.template.names.keys() & _TASK_NAMES:
        printed = _rendered(project, node, replace(task, window=window))
        follows_task = printed != [_with_task(query, task) for query in queries]
    return Code(digest(profile, queries, *_copying(project, node)), queries, follows_task)


def _hooks(project: Project, model: Model, task: Task) -> Iterator[str]:
    references = {name: f"{MODEL_SCHEMA}.{name}" for name in (model.name, *model.hook_refs)}
    for hook, incremental in product(model.hooks, {False, model.adds_to_history}):
        yield render(
            project, model, task, references=references, is_incremental=incremental.__bool__, hook=hook
        ).text.strip()


def _copying(project: Project, node: SqlModel | SqlCheck) -> Iterator[object]:
    """What shapes the copies that it reads."""
    yield from sorted(node.template.since.items())
    for source in (project.models[name] for name in sorted(node.reads) if name not in project.built):
        yield [(column.name, column.type) for column in source.profile.columns if column.type]


def _rendered(project: Project, node: SqlModel | SqlCheck, task: Task) -> list[str]:
    backend = backend_class(project, node.connection)
    names = [*node.reads, node.name if isinstance(node, Model) else node.model]
    references = {name: f"{MODEL_SCHEMA}.{backend.quote(name)}" for name in names}
    adds = isinstance(node, Model) and node.adds_to_history and node.uses("IsIncremental")
    return [
        render(project, node, task, references=references, is_incremental=incremental.__bool__).text.strip()
        for incremental in ((False, True) if adds else (False,))
    ]


def _with_task(query: str, task: Task) -> str:
    for number, value in enumerate((task.name, task.uuid, task.instance_uuid), 1):
        query = query.replace(f"{STAMP}{number}", value)
    return query


def _python_context(project: Project, model: Model, task: Task) -> object:
    """A function can import the files beside it and read any variable. With no upstream it gets the input data."""
    if model.language != "python":
        return None
    helpers = Files((project.root / model.file).parent.rglob("*.py"), project.root)
    return helpers.content, None if model.reads else task.input, *sorted(variables_of(project, task).items())
