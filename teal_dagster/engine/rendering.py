"""From a template to statements that remember their source lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from teal_dagster.backends.statements import Statement, split
from teal_dagster.engine.run import backend_class
from teal_dagster.engine.task import Task
from teal_dagster.errors import DatabaseError, Place
from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.findings import mistake
from teal_dagster.project.handover import handovers
from teal_dagster.project.hooks import Hook
from teal_dagster.project.model import Model, ViewModel
from teal_dagster.project.project import Project
from teal_dagster.secrets import remember_if_secret
from teal_dagster.templates import Rendered, Values


@dataclass(frozen=True)
class RenderedSql:
    file: str
    dialect: str
    rendered: Rendered
    #: Whether its file holds other SQL too, so that an error must always name a line.
    is_hook: bool = False

    @property
    def text(self) -> str:
        return self.rendered.sql

    def statements(self) -> list[Statement]:
        return split(self.text, self.dialect)

    def query(self) -> Statement:
        """Return the one statement that every kind but `custom` must be."""
        statements = self.statements()
        if not statements:
            raise mistake(Place(self.file), "The template gives no SQL.")
        if len(statements) > 1:
            raise mistake(
                self.rendered.place(statements[1].line),
                "A second statement begins here. Write one query; only 'materialization: custom' runs a script.",
            )
        return statements[0]

    @contextmanager
    def locating(self, statement: Statement) -> Iterator[None]:
        """Give a database's error in the block the file and line where the statement was written."""
        try:
            yield
        except DatabaseError as error:
            before, found, _ = error.statement.partition(statement.text)
            if not found:
                raise
            inside = error.line - 1 - before.count("\n")
            offset = min(max(inside, 0), statement.text.count("\n"))
            place = self.rendered.place(statement.line + offset)
            known = error.line or self.is_hook or len(self.statements()) > 1
            raise mistake(place if known else Place(self.file), str(error)) from None


def copy_reference(project: Project, consumer: Model | Check, producer: Model) -> str:
    """Return what a Ref prints when the producer's rows are copied to the consumer."""
    backend = backend_class(project, consumer.connection)
    if isinstance(consumer, ViewModel):
        lasting = project.resolver.copy_table(consumer, producer)
        return backend.spell(lasting.schema or "", lasting.name)
    return backend.spell(project.resolver.copy_name(producer))


def render(
    project: Project,
    node: Model | SqlCheck,
    task: Task,
    *,
    hook: Hook | None = None,
    references: Mapping[str, str] | None = None,
    is_incremental: Callable[[], bool] = lambda: False,
    model_fields: Callable[[], str] = lambda: "*",
) -> RenderedSql:
    """`references` has what Ref prints for models that are not read in place, where the run knows that better."""
    backend = backend_class(project, node.connection)
    if references is None:
        references = {name: copy_reference(project, node, project.models[name]) for name in handovers(project, node)}
    window = task.window or (project.partitions and project.partitions.everything())

    def ref(name: str) -> str:
        return references.get(name) or backend.spell(*project.resolver.parts(project.models[name]))

    values = Values(
        dialect=backend.dialect,
        this=ref(node.name if isinstance(node, Model) else node.model),
        ref=ref,
        is_incremental=is_incremental,
        model_fields=model_fields,
        task_id=task.name,
        task_uuid=task.uuid,
        instance_uuid=task.instance_uuid,
        input=task.input,
        variables=task.variables,
        args=node.args if isinstance(node, SqlCheck) else {},
        env=project.env,
        partition=(window.start.isoformat(" "), window.end.isoformat(" ")) if window else None,
        on_env=remember_if_secret,
    )
    template = hook.template if hook else node.templates[0]
    return RenderedSql(template.file, backend.dialect, template.render(values), is_hook=bool(hook))
