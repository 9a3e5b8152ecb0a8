"""The producer's side of a transfer: a model's stored rows, read only when a consumer asks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

from teal_dagster.backends.session import Session
from teal_dagster.engine.partitions import window_condition
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.transfer.rows import ArrowRows, Rows
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import Model, RawModel, ScriptModel
from teal_dagster.project.partitions import Window
from teal_dagster.project.resolver import Relation
from teal_dagster.teckel.model import OutputModel


def upstream_of(run: Run, model: Model, notify: Notify) -> Upstream:
    if isinstance(model, RawModel):
        return PythonUpstream(run, model, notify)
    return Upstream(run, model, notify) if model.in_database else FileUpstream(run, model, notify)


class Upstream:
    """A relation, or the result of a script."""

    def __init__(self, run: Run, producer: Model, notify: Notify) -> None:
        self.run, self.producer, self.notify = run, producer, notify
        self.relation = run.project.resolver.relation(producer)

    @property
    def is_file(self) -> bool:
        """Whether SQL gets its rows from a file, and so through no connection."""
        return False

    @contextmanager
    def rows(self, session: Session, how: Handover) -> Iterator[Rows | ArrowRows]:
        """Give its rows to SQL. The session is on its database, or the consumer's if it `is_file`."""
        yield self.stored(session, how)

    def exists(self, session: Session) -> bool:
        return bool(session.kind(self.relation) or session.kind(self.run.project.resolver.result_table(self.producer)))

    def stored(self, session: Session, how: Handover) -> Rows:
        if not self.producer.is_built:
            return Rows.of(session, self.relation, "")
        result = self.run.project.resolver.result_table(self.producer)
        is_result = isinstance(self.producer, ScriptModel) and how is not Handover.RELATION and session.kind(result)
        return Rows.of(session, result if is_result else self.relation)

    def to_python(self, how: Handover, window: Window | None = None, *, stream: bool = False) -> Any:
        """Return an Arrow table, a reader if `stream`, or the other value that a Python asset returned."""
        with self.run.session(self.producer.connection, self.notify) as session:
            rows = self.stored(session, how)
            if window:
                rows = replace(rows, condition=window_condition(session, self.producer, rows.columns, window))
            return rows.to_arrow(stream=stream)


class PythonUpstream(Upstream):
    @cached_property
    def result(self) -> PythonResult:
        return PythonResult(self.run, self.producer, self.notify)

    def exists(self, session: Session) -> bool:
        return self.result.is_frame

    @cached_property
    def is_file(self) -> bool:
        """A Python asset that returns no frame may have written the relation of its name itself."""
        record = self.result.record
        # A relay may return nothing when it has nothing to pass on.
        return self.result.is_frame or bool(record.batch_log and record.result and record.result.kind == "none")

    @contextmanager
    def rows(self, session: Session, how: Handover) -> Iterator[Rows | ArrowRows]:
        if not self.is_file:
            yield self.stored(session, how)
            return
        with self.result.open() as file:
            if not (file and file.is_frame):
                raise TealError(f"The last run of {self.producer.name} returned no frame.")
            yield ArrowRows(file.reader)

    def to_python(self, how: Handover, window: Window | None = None, *, stream: bool = False) -> Any:
        with self.result.open() as file:
            if file is None:
                raise TealError(f"{self.producer.name} has no stored result. Run it first.")
            return ArrowRows(file.reader).to_arrow(stream=stream) if file.is_frame else file.value()


class FileUpstream(Upstream):
    """A pipeline's output."""

    producer: OutputModel
    is_file = True

    def exists(self, session: Session) -> bool:
        from teal_dagster.engine.pipelines.output_files import OutputFiles

        return bool(OutputFiles(self.run, self.producer).parts())

    @contextmanager
    def rows(self, session: Session | None = None, how: Handover = Handover.RESULT) -> Iterator[Rows]:
        """Read them in that session if it is DuckDB's, and else in memory."""
        from teal_dagster.backends.duckdb.python import in_memory
        from teal_dagster.engine.pipelines.output_files import OutputFiles

        view, duckdb = (
            Relation(None, "_teal_written"),
            session if session and session.backend.dialect == "duckdb" else None,
        )
        with working_in(self.run.project.root), nullcontext(duckdb) if duckdb else in_memory() as reader:
            query = OutputFiles(self.run, self.producer).query(reader)
            reader.execute(f"CREATE OR REPLACE TEMPORARY VIEW {reader.sql(view)} AS {query}")
            yield Rows(reader, view, reader.columns(view))

    def to_python(self, how: Handover, window: Window | None = None, *, stream: bool = False) -> Any:
        with self.rows() as rows:
            return rows.to_arrow(stream=stream)
