"""What all models that are stored in a database share: the lock, the record, rendering, testing and publishing."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from teal_dagster.backends.draft import ABANDONED, open_draft
from teal_dagster.engine.changes.code import code_of
from teal_dagster.engine.changes.fingerprints import Fingerprinter, effort_for, with_output
from teal_dagster.engine.changes.marks import StoredTable, Subject, Versioned
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.declared_types import check_contract
from teal_dagster.engine.leftovers import is_abandoned_view
from teal_dagster.engine.materialize.annotations import Annotator, wanted_digest
from teal_dagster.engine.materialize.base import Materializer
from teal_dagster.engine.materialize.hooks import HookRunner
from teal_dagster.engine.materialize.production_copy import start_from_production
from teal_dagster.engine.materialize.refresh import check_refresh
from teal_dagster.engine.metadata.tracing import trace_lineage
from teal_dagster.engine.partitions import use_project_zone
from teal_dagster.engine.rendering import RenderedSql, render
from teal_dagster.engine.results import BuildResult, CheckResult, Lineage
from teal_dagster.engine.run import Run
from teal_dagster.engine.schema_changes import discard_advice
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import new_record
from teal_dagster.engine.state.record import Annotations, Record
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.errors import ProjectError, TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.handover import Handover, consumers_of, relays
from teal_dagster.project.hooks import Hook
from teal_dagster.project.model import Model, ViewModel
from teal_dagster.project.partitions import Window
from teal_dagster.project.resolver import Relation, bookkeeping_table
from teal_dagster.secrets import mask

#: A retry follows its first try within seconds, so few other runs can lie between them.
_REMEMBERED_RUNS = 64
S = TypeVar("S", bound=Model)


class DatabaseMaterializer(Materializer[S]):
    #: Whether it may touch any table, so that no other step may run on its database meanwhile.
    runs_alone: ClassVar[bool] = False
    #: Whether a second build has another effect than the first.
    has_memory: ClassVar[bool] = False
    subjects: Subjects
    #: The model's SQL for users to see, if it has any.
    shown_sql = ""

    @property
    def connections(self) -> list[str]:
        """Those on which the lock holds a session."""
        return [*self.inputs.connections, *self.checks.connections]

    @contextmanager
    def lock(self) -> Iterator[None]:
        model, names = self.model, self.connections
        alone_on = model.connection if self.runs_alone or model.hooks else None
        with self.run.sessions(names, self.log.warning, alone_on=alone_on) as held:
            self.sessions, self.session = held, held[model.connection]
            self.subjects = Subjects(self.run, held)
            self.relation = self.project.resolver.relation(model)
            records.prepare(self.run, self.session)
            if (schema := ("schema", model.connection, self.relation.schema)) not in self.run.seen:
                self.session.create_schema(self.relation.schema or "")
                self.run.seen[schema] = {}
            use_project_zone(self.project, model, held)
            with self.session.turn(self.relation):
                self._read_state()
                yield

    def _read_state(self) -> None:
        self.stored_record = records.read(self.session, self.relation)
        self.before = self.stored_record or Record()
        runs = tuple(dict.fromkeys([*self.before.runs, self.run.task.uuid]))[-_REMEMBERED_RUNS:]
        #: What will be published with the rows.
        self.record = new_record(self.project, self.model, runs=runs if self.has_memory else ())
        self.draft = open_draft(self.session, self.relation, self._project_view)
        # Until they are brought up to date, it must still say which are ours.
        self.note(annotations=self.before.annotations.changed(digest=""))
        self.annotator = Annotator(self.project, self.session, self.model, self.log.warning)
        self.draft.own_comments = self.before.annotations.comments
        self.task = self.run.task
        self.copies: Mapping[str, Relation] = {}

    @cached_property
    def has_history(self) -> bool:
        """False while the table is empty too, or a watermark such as max(id) would stay NULL for ever."""
        return self.draft.stored == "table" and not self.is_refresh and self.session.has_rows(self.relation)

    @classmethod
    def why_due(cls, subjects: Subjects, model: S) -> str | None:
        record = subjects.record(model)
        why = _difference(subjects, model, record, cls.window_due(subjects.run, model, record))
        if not why and record.annotations.digest != wanted_digest(subjects.project, model):
            return "its grants, descriptions or declared types changed, and its rows did not"
        return why

    @classmethod
    def window_due(cls, run: Run, model: S, record: Record) -> Window | None:
        return run.task.window

    def unchanged(self) -> BuildResult | None:
        if _difference(self.subjects, self.model, self.before, self.window_due(self.run, self.model, self.before)):
            return None
        self.prepare_sql()
        if self.before.annotations.digest != self.annotator.digest:
            self._annotate_stored(self.before.changed(code_version=self.model.code_version))
        return BuildResult(self.shown_sql, data_version=self.before.data_version, unchanged=True)

    def enter_environment(self) -> None:
        model, before = self.model, self.before
        # Batches are numbered by production, and are never taken from it, so each run follows on from there again.
        in_line = Handover.NEW_ROWS in self.inputs.how.values() or consumers_of(self.project, model, Handover.NEW_ROWS)
        is_refresh, remembers = model.name in self.task.full_refresh, bool(self.has_memory or in_line)
        if self.task.uuid in before.runs or not (remembers or before.materialization == "incremental"):
            return
        if in_line or is_refresh or before.ancestry != self.record.ancestry or not self.draft.stored:
            start_from_production(self.project, self.session, model, with_rows=remembers and not is_refresh)
            self._read_state()

    def prepare_sql(self) -> None:
        self.sql = self._render()
        self.shown_sql = mask(self.sql.text.strip())

    def fetch_rows(self) -> None:
        """Bring into the session what the model's query reads from elsewhere."""
        history = self.relation if self.model.adds_to_history and self.has_history else None
        self.copies = self.inputs.copy(self.sessions, self.sql, self.batch_request, history)

    def _render(self, hook: Hook | None = None) -> RenderedSql:
        return render(
            self.project,
            self.model,
            self.task,
            hook=hook,
            references={} if hook else self.inputs.references,
            is_incremental=lambda: self.model.adds_to_history and self.has_history,
            model_fields=lambda: self.session.fields(self.relation) if self.draft.stored else "",
        )

    def write(self) -> BuildResult:
        self._protect_history()
        self.prepare_sql()
        if not (is_done := self.is_done()):
            self.effort = effort_for(self.task, is_increment=self.model.is_incremental and self.has_history)
            fingerprinter = Fingerprinter(self.subjects, self.model, self.before.fingerprint, self.task.window)
            self.note(fingerprint=fingerprinter.take(self.effort))
            self.fetch_rows()
        self.checks.fetch(self.sessions)
        deliveries = self.inputs.deliveries
        if is_done or (deliveries.nothing_waited and not self.has_memory):
            return self._left_as_it_is()
        self.note(received=deliveries.receipts(self.before), **({"fingerprint": None} if deliveries.more_wait else {}))
        result = self._publish_with_hooks()
        return replace(result, sql=self.shown_sql, data_version=self.record.data_version)

    def _publish_with_hooks(self) -> BuildResult:
        self.hooks = HookRunner(self.project, self.session, self.model, self._render)
        self.annotator.prepare()
        fingerprint = self.record.fingerprint
        if self.hooks.are_apart:
            # It is not up to date until its last hook has run.
            self.note(fingerprint=None)
        with self.hooks.around_transaction():
            with self.inputs.explaining_numbers():
                result = self.publish()
            if not self.session.backend.transactional_ddl:
                self.record = self._annotate(self.record, self.record)
        if self.hooks.are_apart:
            published = self.record
            self.note(fingerprint=fingerprint)
            self.mark_output()
            records.write(self.session, self.relation, self.record, published)
        return result

    def annotate_with_rows(self) -> None:
        """Called in the model's transaction. Where a grant or a comment would commit that, they come after it."""
        if self.session.backend.transactional_ddl:
            self.note(annotations=self.annotator.apply(self.record.annotations))

    def _annotate(self, record: Record, stored: Record | None) -> Record:
        """Annotate what is published, and store the record with that."""

        def store(annotations: Annotations) -> None:
            nonlocal stored
            records.write(self.session, self.relation, new := record.changed(annotations=annotations), stored)
            stored = new

        store(annotations := self.annotator.apply(record.annotations.changed(digest=""), store))
        return record.changed(annotations=annotations)

    def _annotate_stored(self, record: Record) -> None:
        """Put an edit of the profile in force, and leave the rows alone."""
        self._check_columns()
        self.annotator.prepare()
        with self.session.transaction() if self.session.backend.transactional_ddl else nullcontext():
            self._annotate(record, self.stored_record)

    def _left_as_it_is(self) -> BuildResult:
        check_results = self.checks.enforce(self.relation)
        edit_waits = bool(self.stored_record and self.before.code_version != self.model.code_version)
        kept = self.before.changed(ancestry=self.record.ancestry) if self.project.env else self.before
        if self.stored_record and kept.annotations.digest != self.annotator.digest and not self._query_waits():
            self._annotate_stored(kept)
        elif self.project.env:
            records.write(self.session, self.relation, kept, self.stored_record)
        if edit_waits:
            name = self.model.name
            self.log.warning(f"No new rows wait for {name}, so its edit takes effect with the next, or a full refresh.")
        return BuildResult(
            sql="" if edit_waits else self.shown_sql,
            rows_written=0,
            data_version=self.before.data_version,
            edit_waits=edit_waits,
            check_results=check_results,
        )

    def _query_waits(self) -> bool:
        """Whether the profile may speak of columns that only an edited query will bring."""
        built = self.before.fingerprint
        return bool(built and built.code != code_of(self.project, self.model, self.run.task).digest)

    def is_done(self) -> bool:
        """Whether there is nothing to write, as when a first try committed and failed only afterwards."""
        return not self.request.earlier_tries.isdisjoint(self.before.runs)

    @abstractmethod
    def publish(self) -> BuildResult:
        """Write the rows, test them, and commit them with the record."""

    def test(self) -> Mapping[Check, CheckResult]:
        self._check_columns()
        return self.checks.enforce(self.draft.relation)

    def _check_columns(self) -> None:
        if self.model.profile.columns and (self.model.is_table or self.session.kind(self.draft.relation)):
            columns = self.session.columns(self.draft.relation)
            for column in self.model.profile.columns:
                named_column(column.name, columns, "columns", column.at("name"))
            check_contract(self.session, self.model, columns)

    def describe(self, result: BuildResult) -> BuildResult:
        columns = {column.name: column.type.name for column in self.session.columns(self.relation)}
        return replace(result, columns=columns, row_count=self.row_count(result), lineage=self.lineage(list(columns)))

    def lineage(self, columns: list[str]) -> Lineage:
        return trace_lineage(self.run, self.session, self.model, self.sql.text, columns, self.copies)

    def row_count(self, result: BuildResult) -> int | None:
        return self.session.count(self.relation)

    def batch_request(self, producer: str) -> BatchRequest:
        starts_over = self.before.emptied or self.is_refresh
        received = self.before.received
        return BatchRequest(self.model, received.get(producer), not self.draft.stored, starts_over, received)

    def written(self) -> Subject:
        return StoredTable(self.session.inspector, self.draft.relation, {})

    def mark_output(self) -> Subject:
        written = self.written()
        is_view = isinstance(written, Versioned)
        self.note(**with_output(self.record.fingerprint, written.marks(self.effort), self.task.uuid, is_view=is_view))
        return written

    def note(self, **fields: Any) -> None:
        self.record = self.record.changed(**fields)

    def keep_side_table(self, table: Relation) -> Relation:
        self.note(side_tables=(*self.record.side_tables, table.name))
        return table

    def fill(self, side_table: Relation, rows: Relation) -> None:
        draft = open_draft(self.session, side_table, self._project_view)
        with draft.publishing():
            draft.replace_table(f"SELECT * FROM {self.session.sql(rows)}", ())

    def relay(self, rows: Relation) -> None:
        if self.model.name in relays(self.project):
            store = BatchStore(self.project, self.session, self.model, self.stored_record)
            query = f"SELECT * FROM {self.session.sql(rows)}"
            self.note(batch_log=store.relay(query, starts_over=self.inputs.deliveries.started_over))
            self.keep_side_table(store.table)

    def drop_unused_side_tables(self) -> None:
        for name in set(self.before.side_tables) - set(self.record.side_tables):
            open_draft(self.session, bookkeeping_table(name, self.project.env)).drop()

    def _protect_history(self) -> None:
        if self.is_refresh:
            check_refresh(self.project, self.model, self.run.task.full_refresh)
        if self.before.materialization == "incremental" and not self.model.is_incremental and self.has_history:
            raise TealError(
                f"{self.model.name} was last built as incremental, and its profile now says {self.model.kind}. To keep "
                f"the history, set 'materialization: incremental'. {discard_advice(self.draft, self.model)}"
            )

    def _project_view(self, relation: Relation) -> str | None:
        for model in self.project.built.values():
            here = self.project.same_database(model.connection, self.model.connection)
            if here and self.project.resolver.relation(model) == relation:
                with suppress(ProjectError):
                    if isinstance(model, ViewModel):
                        return render(self.project, model, self.run.task).query().text
                return ""
        return ABANDONED if is_abandoned_view(self.project, self.session, relation) else None


def _difference(subjects: Subjects, model: Model, record: Record, window: Window | None) -> str | None:
    own = subjects.stored(model.connection, subjects.project.resolver.relation(model))
    return Fingerprinter(subjects, model, record.fingerprint, window).difference(own)


class QueryMaterializer(DatabaseMaterializer[S]):
    """For a model whose rows are those of one query."""

    def publish(self) -> BuildResult:
        with self.draft.publishing():
            with self.hooks.around_rows():
                rows = self.store_rows()
            check_results = self.test()
            self.relay(self.draft.relation)
            written = self.mark_output()
            self.annotate_with_rows()
            records.publish(self.draft, self.record, self.stored_record)
            self.draft.afterwards(self.drop_unused_side_tables)
        self.subjects.published(self.model, written)
        return BuildResult(rows_written=rows, check_results=check_results)

    def store_rows(self) -> int | None:
        with self.sql.locating(query := self.sql.query()):
            return self.store(query.text)

    @abstractmethod
    def store(self, query: str) -> int | None:
        """Put the query's rows into the draft, and return how many were written."""
