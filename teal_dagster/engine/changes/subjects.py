"""Follows what a model or a test reads, through views, down to tables and files."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from teal_dagster.backends.session import Session
from teal_dagster.engine.changes.analysis import analyse
from teal_dagster.engine.changes.marks import Files, StoredTable, Subject, Versioned
from teal_dagster.engine.changes.purity import called_names, impure_call
from teal_dagster.engine.run import Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Analysis, Record
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.project.checks import Check
from teal_dagster.project.handover import Handover, handover
from teal_dagster.project.loaded import PythonModel
from teal_dagster.project.model import Model, RawModel, ScriptModel
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA, Relation
from teal_dagster.teckel.model import OutputModel

_SYSTEM_SCHEMAS = {
    "information_schema",
    "pg_catalog",
    "system",
    "sys",
    "mysql",
    "performance_schema",
    BOOKKEEPING_SCHEMA,
}


@dataclass
class Reads:
    #: By the name that users know it by.
    subjects: dict[str, Subject] = field(default_factory=dict)
    #: Where each name was first met, since two databases may each have a table of one name.
    connections: dict[str, str] = field(default_factory=dict)
    #: Why there may be more, which we cannot see.
    doubts: list[str] = field(default_factory=list)
    #: For each piece of SQL: its connection, the functions that it calls, and those of them that sqlglot does not know.
    calls: list[tuple[str, set[str], Collection[str]]] = field(default_factory=list)


class Subjects:
    def __init__(self, run: Run, sessions: Mapping[str, Session], *, at_rest: bool = False) -> None:
        """`at_rest` says that this run builds nothing, so that all it sees stays good enough."""
        self.run, self.project, self.sessions, self.at_rest = run, run.project, sessions, at_rest

    def session(self, connection: str) -> Session | None:
        same = (one for name, one in self.sessions.items() if self.project.same_database(name, connection))
        return self.sessions.get(connection) or next(same, None)

    def stored(self, connection: str, relation: Relation) -> Subject:
        """Return a table, or a view's definition."""
        if not (session := self.session(connection)):
            return Versioned(None)
        views, key = self._views(connection), _key(session, relation)
        if not (session.inspector.lists_views or key in views):
            views.setdefault(key, next(iter(session.inspector.views(relation).values()), None))
        if (definition := views.get(key)) is not None:
            return Versioned(definition)
        # Others write to a server while we run.
        lasts = session.backend.locks_a_file or self.at_rest
        return StoredTable(
            session.inspector,
            relation,
            self._memory(connection).setdefault(_key(session, relation), {}) if lasts else {},
        )

    def published(self, model: Model, subject: Subject) -> None:
        """Note what the model's relation now is."""
        key = _key(self.sessions[model.connection], self.project.resolver.relation(model))
        views = self._views(model.connection)
        self._memory(model.connection)[key] = subject.cache if isinstance(subject, StoredTable) else {}
        views.pop(key, None)
        if isinstance(subject, Versioned) and isinstance(subject.version, str):
            views[key] = subject.version

    def record(self, model: Model) -> Record:
        home = home_connection(self.project, model)
        if not (session := self.session(home)):
            return Record() if model.in_database else PythonResult(self.run, model, lambda _: None).record
        relation = self.project.resolver.relation(model)
        if not self.at_rest:
            return records.peek(session, relation)
        if (key := ("records", relation.env)) not in (memory := self._memory(home)):
            memory[key] = records.peek_all(session, relation.env)
        found: Record = memory[key].get(records.key(relation), Record())
        return found

    def of_model(self, consumer: Model | Check, producer: Model, reads: Reads) -> None:
        how, name = handover(self.project, consumer, producer), producer.name
        session, resolver = self.session(home_connection(self.project, producer)), self.project.resolver
        if isinstance(producer, OutputModel):
            from teal_dagster.engine.pipelines.output_files import OutputFiles

            reads.subjects[name] = Files(OutputFiles(self.run, producer).parts(), self.project.root)
            return
        record = self.record(producer) if how is Handover.NEW_ROWS or not producer.in_database else Record()
        if (log := record.batch_log) and how is Handover.NEW_ROWS:
            reads.subjects[name] = Versioned((log.epoch, log.batch, log.tokens.get(log.batch)))
        elif record.result and (record.result.kind == "frame" or isinstance(consumer, RawModel | PythonModel)):
            reads.subjects[name] = Versioned(record.data_version or None)
        elif (
            isinstance(producer, ScriptModel)
            and how is Handover.RESULT
            and session
            and session.kind(resolver.result_table(producer))
        ):
            reads.subjects[name] = self.stored(producer.connection, resolver.result_table(producer))
        else:
            self._relation(producer.connection, resolver.relation(producer), name, reads)

    def of_sql(self, connection: str, sql: str, analysis: Analysis, reads: Reads, view: Relation | None = None) -> None:
        about = f"reads the view {view}, which " if view else ""
        reads.doubts += (
            [about + analysis.doubt.replace("its SQL ", "" if view else "its SQL ")] if analysis.doubt else []
        )
        reads.calls.append((connection, called_names(sql), analysis.unknown_functions))
        for pattern in analysis.files:
            reads.subjects[pattern] = Files.matching(pattern, self.project.root)
        for parts in analysis.tables:
            self.of_table(connection, parts, reads, view)

    def of_table(self, connection: str, parts: Sequence[str], reads: Reads, view: Relation | None = None) -> None:
        session, config = self.session(connection), self.project.connections[connection].config
        if len(parts) == 3 and parts[0].lower() == config.database_name().lower():
            parts = parts[1:]
        if len(parts) == 1 and session:
            # DuckDB looks beside the view first.
            if view and session.backend.dialect == "duckdb" and session.kind(Relation(view.schema, parts[0])):
                parts = [view.schema or "", *parts]
            else:
                parts = [session.inspector.current_schema() or "", *parts]
        label = ".".join(parts)
        if len(parts) != 2 or parts[0].lower() in _SYSTEM_SCHEMAS - ({BOOKKEEPING_SCHEMA} if view else set()):
            reads.doubts.append(f"reads {label}, whose changes cannot be seen")
        elif session:
            self._relation(connection, Relation(parts[0], parts[1]), label, reads)

    def _relation(self, connection: str, relation: Relation, label: str, reads: Reads) -> None:
        if not self.project.same_database(reads.connections.setdefault(label, connection), connection):
            label = f"{label} on {connection}"
        if label in reads.subjects:
            return
        subject = reads.subjects[label] = self.stored(connection, relation)
        if isinstance(subject, Versioned) and isinstance(sql := subject.version, str):
            self.of_sql(
                connection, sql, _analysed(sql, self.project.connections[connection].backend.dialect), reads, relation
            )

    def impure_call(self, reads: Reads) -> str | None:
        for connection, called, unknown in reads.calls:
            memory, session = self._memory(connection), self.session(connection)
            if "functions" not in memory:
                memory["functions"] = session.inspector.functions() if session else {}
            if name := impure_call(called, unknown, memory["functions"]):
                return name
        return None

    def _views(self, connection: str) -> dict[Relation, str | None]:
        memory, session = self._memory(connection), self.session(connection)
        assert session
        with self.run.seen_lock:
            if "views" not in memory:
                listed = session.inspector.views() if session.inspector.lists_views else {}
                memory["views"] = {_key(session, one): sql for one, sql in listed.items()}
        views: dict[Relation, str | None] = memory["views"]
        return views

    def _memory(self, connection: str) -> dict[object, Any]:
        return self.run.seen.setdefault(self.project.connections[connection].address, {})


_analysed = lru_cache(maxsize=4096)(analyse)


def _key(session: Session, relation: Relation) -> Relation:
    folds = session.backend.dialect == "duckdb"
    return Relation((relation.schema or "").lower(), relation.name.lower()) if folds else relation
