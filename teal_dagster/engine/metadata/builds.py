"""What is worth knowing of a model that was just built: its columns, its rows and their lineage."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.engine.metadata.lineage import column_lineage
from teal_dagster.engine.metadata.sources import ExternalSource, stored_beside
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Run, relation_of
from teal_dagster.engine.side_tables import copy_table
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model


def add_facts(
    built: BuildResult, run: Run, session: Session, model: Model, query: str, copies: Mapping[str, Relation]
) -> None:
    """Called after the commit, so nothing here may fail the model."""
    with suppress(Exception):
        relation = relation_of(run.project, model)
        stored = session.kind(relation) if model.kind == "custom" else model.kind
        if not stored:
            return
        columns = session.columns(relation)
        built.columns = {column.name: column.type.name for column in columns}
        run.columns[model.name] = list(built.columns)
        # Counting a view would run its query.
        if stored != "view":
            built.row_count = (
                built.rows_written if model.kind == "table" and built.rows_written else session.count(relation)
            )
        if query:
            built.lineage = trace_lineage(run, session, model, query, list(built.columns), copies)


def trace_lineage(
    run: Run, session: Session, model: Model, query: str, columns: list[str], copies: Mapping[str, Relation]
) -> dict[str, list[tuple[str | ExternalSource, str]]]:
    # sqlglot's optimizer raises many kinds of error on SQL that the database takes.
    with suppress(Exception):
        return _Tracer(run, session, model, copies).trace(query, columns)
    return {}


class _Tracer:
    def __init__(self, run: Run, session: Session, model: Model, copies: Mapping[str, Relation]) -> None:
        self.run, self.session, self.model = run, session, model
        beside = stored_beside(run.project, model, model.upstreams)
        upstreams = {name: run.project.models[name] for name in (*model.reads, *beside)}
        self.relations = {name: copies.get(name) or relation_of(run.project, one) for name, one in upstreams.items()}
        self.names: dict[str, str | None] = {model.name.lower(): None}
        for name, upstream in upstreams.items():
            self.names[str(self.relations[name]).lower()] = name
            if name in beside:
                self.names[name.lower()] = name
            if name in copies:
                self.names[str(copy_table(model, upstream))] = name

    def trace(self, query: str, columns: list[str]) -> dict[str, list[tuple[str | ExternalSource, str]]]:
        backend = self.session.backend
        return column_lineage(query, backend.dialect, columns, self.names, self._columns, backend.default_schema)

    def _columns(self, source: str | ExternalSource) -> list[str]:
        if isinstance(source, ExternalSource):
            relation = Relation(*source.parts) if source.kind == "table" and len(source.parts) == 2 else None
        elif source in self.run.columns and self.relations[source].schema:
            return self.run.columns[source]
        else:
            relation = self.relations[source]
        with suppress(TealError):
            return [column.name for column in self.session.columns(relation)] if relation else []
        return []
