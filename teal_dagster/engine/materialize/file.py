"""Writes a pipeline's output."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from teal_dagster.backends.session import Session, subquery
from teal_dagster.engine.materialize.base import Materializer
from teal_dagster.engine.metadata.tracing import trace_lineage
from teal_dagster.engine.pipelines.output_writer import OutputWriter
from teal_dagster.engine.pipelines.query import bound_query, coding_errors
from teal_dagster.engine.results import BuildResult
from teal_dagster.secrets import mask
from teal_dagster.teckel.model import OutputModel


class FileMaterializer(Materializer[OutputModel]):
    @contextmanager
    def lock(self) -> Iterator[None]:
        self.writer = OutputWriter(self.run, self.model)
        names = [*self.inputs.connections, *self.checks.connections]
        with self.run.sessions(names, self.log.warning) as self.sessions, self.writer.lock():
            self.session = self.sessions[self.model.connection]
            yield

    def write(self) -> BuildResult:
        model, session = self.model, self.session
        if self.writer.stays():
            return BuildResult(rows_written=0)
        self.copies = {name: self.inputs.copy_one(self.sessions, name) for name in self.inputs.copied}
        references = {name: session.backend.spell_relation(copy) for name, copy in self.copies.items()}
        self.checks.fetch(self.sessions)
        with coding_errors(self.project, model):
            self.query = rows = bound_query(self.project, model, session, references)
            check_results = {}
            if self.request.blocking_checks:
                staged, _ = session.stage(rows)
                check_results, rows = self.checks.enforce(staged), f"SELECT * FROM {session.sql(staged)}"
            rows = _storable(session, rows)
            columns = session.describe(rows)
            written = self.writer.write(session, rows, columns)
        # For --changed, which asks for the code version that it was written by.
        with self.run.draft_result(self.run.result_path(model), model, None) as draft:
            draft.publish()
        row_count = None if model.output.mode == "append" else written
        types = {column.name: column.type.name for column in columns}
        return BuildResult(mask(self.query), written, row_count, types, check_results=check_results)

    def describe(self, result: BuildResult) -> BuildResult:
        lineage = trace_lineage(self.run, self.session, self.model, self.query, list(result.columns), self.copies)
        return replace(result, lineage=lineage)


def _storable(session: Session, query: str) -> str:
    """A sum of integers is a HUGEINT, which Parquet would hold as a float."""
    huge = [session.quote(column.name) for column in session.describe(query) if column.type.name.endswith("HUGEINT")]
    casts = ", ".join(f"CAST({name} AS BIGINT) AS {name}" for name in huge)
    return f"SELECT * REPLACE ({casts}) FROM {subquery(query)}" if casts else query


MATERIALIZER = FileMaterializer
