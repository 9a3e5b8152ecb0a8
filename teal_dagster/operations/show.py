"""Shows rows, and writes nothing."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from teal_dagster.backends.session import Session
from teal_dagster.backends.statements import is_query
from teal_dagster.engine.changes.passes import Passes
from teal_dagster.engine.checks.runner import CheckRunner
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.rendering import RenderedSql, render
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.transfer.inputs import Inputs
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.upstreams import FileUpstream
from teal_dagster.errors import TealError, UsageError
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model, RawModel, SqlModel
from teal_dagster.project.table_names import parse
from teal_dagster.teckel.model import OutputModel

Table = tuple[list[str], list[tuple[str | None, ...]]]


@dataclass(frozen=True)
class Viewer:
    run: Run
    notify: Notify
    limit: int
    offset: int

    def stored_rows(self, model: Model) -> Table:
        if isinstance(model, OutputModel):
            with FileUpstream(self.run, model, self.notify).rows() as rows:
                return self._page(rows.session, f"SELECT * FROM {rows.session.sql(rows.relation)}")
        if isinstance(model, RawModel):
            return self._python_rows(model)
        if not self.run.backend(model.connection).exists():
            raise TealError(f"{model.name} does not exist. Build it first.")
        with errors_in(model.file), self.run.session(model.connection, self.notify) as session:
            relation = Rows.of(session, self.run.project.resolver.relation(model)).relation
            return self._page(session, f"SELECT * FROM {session.sql(relation)}")

    def blocked_rows(self, test: Check) -> Table | None:
        """Return the rows that the test last kept from being published, in any model that lists it."""
        passes, named = Passes.of(self.run), (one for one in self.run.project.checks if one.name == test.name)
        found = [(rows, check) for check in named if (rows := passes.blocked(check, self.notify))]
        if not found:
            return None
        rows, check = max(found, key=lambda pair: pair[0].at)
        kept = f" Only the first {len(rows.sample)} were kept." if rows.count > len(rows.sample) else ""
        self.notify(
            f"{rows.count:,} failing row{'s' * (rows.count != 1)} blocked {check.model} at "
            f"{rows.at:%Y-%m-%d %H:%M:%S} UTC.{kept} To test the stored rows instead, add --query."
        )
        return rows.columns, [tuple(row) for row in rows.sample[self.offset : self.offset + self.limit]]

    def failing_rows(self, check: Check) -> Table:
        with errors_in(check.place.file):
            runner = CheckRunner(self.run, [check], {})
            with self.run.sessions(runner.connections, self.notify, create=False) as sessions:
                runner.fetch(sessions)
                with runner.query_of(check) as query:
                    return self._page(sessions[check.connection], query)

    def query_rows(self, model: Model) -> Table:
        """Run the model's query as its next run would, but on whole copies of its framed upstreams."""
        project = self.run.project
        if not isinstance(model, SqlModel | OutputModel):
            raise UsageError(f"{model.name} is a seed or a Python asset, and has no query.")
        if isinstance(model, SqlModel):
            _require_one_query(model, render(project, model, self.run.task))
        inputs = Inputs(self.run, model, {})
        with errors_in(model.file), self.run.sessions(inputs.connections, self.notify, create=False) as sessions:
            session, relation = sessions[model.connection], project.resolver.relation(model)
            references = {
                name: session.backend.spell_relation(inputs.copy_one(sessions, name)) for name in inputs.copied
            }
            if isinstance(model, OutputModel):
                from teal_dagster.engine.pipelines.query import bound_query, coding_errors

                with coding_errors(project, model):
                    return self._page(session, bound_query(project, model, session, references))
            stored = session.kind(relation)
            rendered = render(
                project,
                model,
                self.run.task,
                references=references,
                is_incremental=lambda: model.adds_to_history and stored == "table" and session.has_rows(relation),
                model_fields=lambda: session.fields(relation) if stored else "",
            )
            _require_one_query(model, rendered)
            with rendered.locating(query := rendered.query()):
                return self._page(session, query.text)

    def _page(self, session: Session, query: str) -> Table:
        with session.read_only():
            return session.preview(query, self.limit, self.offset)

    def _python_rows(self, model: Model) -> Table:
        from teal_dagster.backends.duckdb.python import in_memory

        with PythonResult(self.run, model, self.notify).open() as saved, in_memory() as session:
            if saved is None:
                raise TealError(f"{model.name} has no stored result. Run it first.")
            if not saved.is_frame:
                return ["value"], [(repr(saved.value()),)]
            with session.scanning(saved.reader) as rows:
                table, _ = session.stage(f"SELECT * FROM {session.sql(rows)} LIMIT {self.limit + self.offset}")
            return self._page(session, f"SELECT * FROM {session.sql(table)}")


def _require_one_query(model: Model, rendered: RenderedSql) -> None:
    statements = rendered.statements()
    changes = any(tree.find(exp.DML, exp.Into) for tree in parse(rendered.text, rendered.dialect))
    if len(statements) != 1 or not is_query(statements[0]) or changes:
        raise UsageError(f"{model.file}: --query runs only a single query that changes nothing, and this is a script.")
