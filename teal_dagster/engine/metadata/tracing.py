"""Traces the columns of a model that was just built, with the columns of what it read."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from teal_dagster.backends.session import Session
from teal_dagster.engine.metadata.lineage import column_lineage
from teal_dagster.engine.metadata.sources import stored_beside
from teal_dagster.engine.results import ExternalSource, Lineage
from teal_dagster.engine.run import Run
from teal_dagster.errors import TealError
from teal_dagster.project.model import VALID_FROM, VALID_TO, Model
from teal_dagster.project.resolver import Relation
from teal_dagster.project.sqlglot_log import quietly


@quietly()
def trace_lineage(
    run: Run, session: Session, model: Model, query: str, columns: list[str], copies: Mapping[str, Relation]
) -> Lineage:
    if model.profile.strategy == "scd2":
        # These are not the query's, though a star over a file would seem to give them.
        columns = [name for name in columns if name.lower() not in (VALID_FROM, VALID_TO)]
    # sqlglot's optimizer raises many kinds of error on SQL that the database takes.
    with suppress(Exception):
        return _Tracer(run, session, model, copies).trace(query, columns)
    return {}


class _Tracer:
    def __init__(self, run: Run, session: Session, model: Model, copies: Mapping[str, Relation]) -> None:
        self.run, self.session, self.model = run, session, model
        beside = stored_beside(run.project, model, model.upstreams)
        upstreams = {name: run.project.models[name] for name in (*model.reads, *beside)}
        self.relations = {
            name: copies.get(name) or run.project.resolver.relation(one) for name, one in upstreams.items()
        }
        self.names: dict[str, str | None] = {str(run.project.resolver.relation(model)).lower(): None}
        for name, upstream in upstreams.items():
            self.names[str(self.relations[name]).lower()] = name
            if name in beside:
                self.names[name.lower()] = name
            if name in copies:
                self.names[str(run.project.resolver.copy_table(model, upstream))] = name

    def trace(self, query: str, columns: list[str]) -> Lineage:
        backend = self.session.backend
        return column_lineage(query, backend.dialect, columns, self.names, self._columns, backend.default_schema)

    def _columns(self, source: str | ExternalSource) -> list[str]:
        if isinstance(source, ExternalSource):
            relation = Relation(*source.parts) if source.kind == "table" and len(source.parts) == 2 else None
        elif source in self.run.results and self.run.results[source].columns and self.relations[source].schema:
            return list(self.run.results[source].columns)
        else:
            relation = self.relations[source]
        with suppress(TealError):
            return [column.name for column in self.session.columns(relation)] if relation else []
        return []
