"""Writes a pipeline's output."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from teal_dagster.backends.session import Session, subquery
from teal_dagster.engine.changes.analysis import analyse
from teal_dagster.engine.changes.fingerprints import Fingerprinter, with_output
from teal_dagster.engine.changes.marks import Files
from teal_dagster.engine.changes.subjects import Reads, Subjects
from teal_dagster.engine.folders import state_folder
from teal_dagster.engine.materialize.base import Materializer
from teal_dagster.engine.metadata.tracing import trace_lineage
from teal_dagster.engine.pipelines.output_files import OutputFiles
from teal_dagster.engine.pipelines.output_writer import OutputWriter
from teal_dagster.engine.pipelines.query import bound_query, coding_errors
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Run
from teal_dagster.engine.state.identity import new_record
from teal_dagster.engine.state.record import Analysis
from teal_dagster.secrets import mask
from teal_dagster.teckel.model import OutputModel


class FileMaterializer(Materializer[OutputModel]):
    subjects: Subjects

    @contextmanager
    def lock(self) -> Iterator[None]:
        self.writer = OutputWriter(self.run, self.model)
        names = [*self.inputs.connections, *self.checks.connections]
        with self.run.sessions(names, self.log.warning) as self.sessions, self.writer.lock():
            self.session = self.sessions[self.model.connection]
            self.subjects = Subjects(self.run, self.sessions)
            yield

    @classmethod
    def why_due(cls, subjects: Subjects, model: OutputModel) -> str | None:
        files = OutputFiles(subjects.run, model)
        own = Files(files.parts(), subjects.project.root)
        return Fingerprinter(subjects, model, files.record.fingerprint, None).difference(own)

    def unchanged(self) -> BuildResult | None:
        if self.why_due(self.subjects, self.model):
            return None
        return BuildResult(data_version=self.writer.record.data_version, unchanged=True)

    def enter_environment(self) -> None:
        state_folder(self.project.root)
        self.writer.remove()
        if self.model.output.mode == "append" and not self.is_refresh:
            self.writer.copy_from(OutputFiles(Run(self.project.production, self.run.task), self.model))

    def write(self) -> BuildResult:
        model, session = self.model, self.session
        if self.writer.stays():
            return BuildResult(rows_written=0, data_version=self.writer.record.data_version)
        before = self.writer.record.fingerprint
        fingerprinter = Fingerprinter(self.subjects, model, before, None)
        fingerprint = fingerprinter.take(self.effort)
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
        if fingerprint and not (before and before.code == fingerprint.code):
            inputs = {str(self.project.resolver.relation(self.project.models[name])) for name in model.reads}
            analysis = _with_query(fingerprint.analysis, self.query, fingerprinter.reads, inputs)
            fingerprint = fingerprint.changed(analysis=analysis)
        marks = Files(self.writer.parts(), self.project.root).marks(self.effort)
        self.writer.save_record(
            record := new_record(self.project, model, **with_output(fingerprint, marks, self.run.task.uuid))
        )
        row_count = None if model.output.mode == "append" else written
        types = {column.name: column.type.name for column in columns}
        return BuildResult(
            mask(self.query),
            written,
            row_count,
            columns=types,
            data_version=record.data_version,
            check_results=check_results,
        )

    def describe(self, result: BuildResult) -> BuildResult:
        lineage = trace_lineage(self.run, self.session, self.model, self.query, list(result.columns), self.copies)
        return replace(result, lineage=lineage)


def _with_query(analysis: Analysis, query: str, reads: Reads, inputs: set[str]) -> Analysis:
    """Only the bound query shows what the expressions call, and what a `sql` transformation reads."""
    bound = analyse(query, "duckdb")
    known = {path.resolve() for one in reads.subjects.values() if isinstance(one, Files) for path in one.paths}
    others = [".".join(name) for name in bound.tables if len(name) > 1 or not name[0].startswith(("tmp_", "_teal"))]
    others = [name for name in others if name not in inputs]
    others += [
        path for path in bound.files if not {one.resolve() for one in Files.matching(path, Path.cwd()).paths} <= known
    ]
    doubt = analysis.doubt or bound.doubt or (f"reads {others[0]}, which is not among its inputs" if others else "")
    return analysis.changed(unknown_functions=bound.unknown_functions, doubt=doubt)


def _storable(session: Session, query: str) -> str:
    """A sum of integers is a HUGEINT, which Parquet would hold as a float."""
    huge = [session.quote(column.name) for column in session.describe(query) if column.type.name.endswith("HUGEINT")]
    casts = ", ".join(f"CAST({name} AS BIGINT) AS {name}" for name in huge)
    return f"SELECT * REPLACE ({casts}) FROM {subquery(query)}" if casts else query


MATERIALIZER = FileMaterializer
