"""Builds one SQL model: takes its turn, renders it, fetches its inputs, writes and commits."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.checks.runner import CheckRunner
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.refresh import WINDOW_REFUSAL, check_refresh
from teal_dagster.engine.materialize.script import commits_midway, run_script
from teal_dagster.engine.materialize.strategies import STRATEGIES
from teal_dagster.engine.materialize.window import (
    ReplaceWindow,
    built_until,
    newest_built,
    use_project_zone,
    window_for,
)
from teal_dagster.engine.metadata.builds import add_facts
from teal_dagster.engine.rendering import RenderedSql, render
from teal_dagster.engine.results import BuildRequest, BuildResult
from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.schema_changes import Batch, discard_advice, may_retype
from teal_dagster.engine.side_tables import batches_table, copy_table, result_table
from teal_dagster.engine.state import records
from teal_dagster.engine.state.record import BatchLog, Record
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.engine.transfer.delivery import BatchRequest
from teal_dagster.engine.transfer.inputs import Inputs
from teal_dagster.engine.transfer.upstreams import receipts, started_over
from teal_dagster.errors import ProjectError, TealError
from teal_dagster.loader.combinations import no_rollback
from teal_dagster.loader.rules import BOOKKEEPING_SCHEMA
from teal_dagster.project.handover import Handover, consumers_of, handovers, relays
from teal_dagster.project.model import Check
from teal_dagster.secrets import mask

#: A retry follows its first try within seconds, so few other runs can lie between them.
_REMEMBERED_RUNS = 64


def build(run: Run, order: BuildRequest, notify: Notify) -> BuildResult:
    built = _build_once(run, order, notify)
    while any(source.delivery and source.delivery.more_wait for source in order.sources.values()):
        written, seconds = built.rows_written or 0, built.seconds
        order.earlier_tries = frozenset()
        built = _build_once(run, order, notify)
        built.rows_written, built.seconds = written + (built.rows_written or 0), seconds + built.seconds
    return built


def _build_once(run: Run, order: BuildRequest, notify: Notify) -> BuildResult:
    model = order.model
    for source in order.sources.values():
        source.delivery = None
    with errors_in(model.file):
        inputs = Inputs(run, model, order.sources)
        gate = CheckRunner(run, order.gate, order.sources, gate=True)
        alone_on = model.connection if model.kind == "custom" else None
        with run.sessions([*inputs.connections, *gate.connections], notify, alone_on=alone_on) as sessions:
            session, relation = sessions[model.connection], relation_of(run.project, model)
            records.prepare(run, session)
            session.create_schema(relation.schema or "")
            use_project_zone(run.project, model, sessions)
            with session.turn(relation):
                built = _Build(run, order, inputs, gate, sessions, notify).write()
    for source in inputs.sources.values():
        source.acknowledge(model)
    return built


class _Build:
    def __init__(
        self,
        run: Run,
        order: BuildRequest,
        inputs: Inputs,
        gate: CheckRunner,
        sessions: Mapping[str, Session],
        notify: Notify,
    ) -> None:
        self.started, self.notify = time.perf_counter(), notify
        self.run, self.project, self.order, self.model = run, run.project, order, order.model
        self.inputs, self.gate, self.sessions = inputs, gate, sessions
        self.session = sessions[self.model.connection]
        self.relation = relation_of(self.project, self.model)
        self.record = records.read(self.session, self.relation)
        self.before = self.record or Record()
        self.draft = self.session.draft_class(self.session, self.relation, self._project_view)
        self.indexes = Indexes(self.draft, self.model, self.before.indexes)
        self.refresh = self.model.refreshable and self.model.name in run.task.full_refresh
        self.batch_log: BatchLog | None = None
        self.window, self.built_until = run.task.window, self.before.built_until
        self.side_tables: list[Relation] = []

    @cached_property
    def has_history(self) -> bool:
        """False while the table is empty too, or a watermark such as max(id) would stay NULL for ever."""
        return self.draft.stored == "table" and not self.refresh and self.session.has_rows(self.relation)

    def write(self) -> BuildResult:
        model, kind = self.model, self.model.kind
        self._protect_history()
        if model.profile.partition_by:
            self._choose_window()
        script = render(
            self.project,
            model,
            replace(self.run.task, window=self.window),
            references=self.inputs.references,
            is_incremental=lambda: model.adds_to_history and self.has_history,
            model_fields=lambda: self.session.fields(self.relation) if self.draft.stored else "",
        )
        built = BuildResult(mask(script.sql.strip()))
        # The first try committed, and failed only afterwards.
        done = not self.order.earlier_tries.isdisjoint(self.before.runs)
        built.window = self.window if model.profile.partition_by else None
        done |= bool(built.window and built.window.is_empty and self.has_history)
        copies = {} if done else self.inputs.copy(self.sessions, script, self._claim)
        self.gate.fetch(self.sessions)
        if done or (kind in ("table", "view") and self._nothing_waits(copies)):
            built.rows_written = 0
            self.order.check_results = self.gate.enforce(self.relation)
            if self.record and self.record.code_version != model.code_version:
                self.notify(
                    f"No new rows wait for {model.name}, so its edit takes effect with the next, or --full-refresh."
                )
        elif kind == "custom":
            built.rows_written = self._run_script(script)
        else:
            with self.draft.publishing():
                with script.locating(query := script.query()):
                    built.rows_written = self._materialize(query.text, copies)
                self._admit()
                self._relay(self.draft.relation)
                records.publish(self.draft, self._new_record(), self.record)
                self.draft.afterwards(self._drop_unused_side_tables)
        built.seconds = time.perf_counter() - self.started
        add_facts(built, self.run, self.session, model, script.sql if kind != "custom" else "", copies)
        return built

    def _claim(self, producer: str) -> BatchRequest:
        # Any other script has no table of its own to miss.
        missing = not self.draft.stored and (self.model.kind != "custom" or self.model.scripts_own_table)
        starts_over = self.before.emptied or (self.refresh and not self.model.scripts_own_table)
        return BatchRequest(self.model, self.before.received.get(producer), missing, starts_over)

    def _nothing_waits(self, copies: Mapping[str, Relation]) -> bool:
        deliveries = [delivery for name in copies if (delivery := self.inputs.sources[name].delivery)]
        return bool(deliveries) and all(delivery.is_empty for delivery in deliveries)

    def _choose_window(self) -> None:
        newest = newest_built(self.project, self.session, self.model, self.before) if self.has_history else None
        self.window = window_for(self.project, self.model, self.run.task, newest)
        self.built_until = built_until(self.project, self.model, self.sessions, newest, self.window)

    def _relay(self, rows: Relation | None) -> None:
        if rows and self.model.name in relays(self.project):
            ledger = BatchStore(self.project, self.session, self.model, self.record)
            query = f"SELECT * FROM {self.session.sql(rows)}"
            self.batch_log = ledger.relay(query, starts_over=started_over(self.inputs.sources))
            self.side_tables.append(batches_table(self.model))

    def _run_script(self, script: RenderedSql) -> int:
        model, session = self.model, self.session
        if model.profile.atomic and not session.backend.can_roll_back(script.sql):
            raise TealError(no_rollback(self.project.connections[model.connection].type_name))
        if self.order.gate and commits_midway(script):
            raise TealError(
                "The script commits midway, so a blocking test could not hold its rows back. Drop one of them."
            )
        is_read = model.profile.is_data_framed and self._result_is_taken()
        try:
            with session.transaction():
                with session.scripting(script.statements()):
                    rows, result = run_script(
                        session, script, framed=model.profile.is_data_framed, result_is_read=is_read
                    )
                self._admit()
                needed = is_read or receipts(self.inputs.sources, self.inputs.how, self.before)
                if together := bool(needed or model.profile.retries):
                    self._record_script(result)
        except TealError as error:
            error.retryable &= model.profile.atomic and not commits_midway(script)
            raise
        if not together:
            # The script may have written to an attached database, and a transaction can write to only one.
            with session.transaction():
                self._record_script(result)
        return rows

    def _record_script(self, result: Relation | None) -> None:
        self.side_tables += [result_table(self.model)] if result else []
        self._relay(result)
        records.write(self.session, self.relation, self._new_record(), self.record)
        self._drop_unused_side_tables()
        # Last, since creating a table commits on some databases.
        if result:
            self._keep(result, result_table(self.model))

    def _result_is_taken(self) -> bool:
        checks: Iterable[Check] = self.project.checks
        tested = any(handovers(self.project, check).get(self.model.name) is Handover.RESULT for check in checks)
        return (
            tested
            or bool(consumers_of(self.project, self.model, Handover.RESULT))
            or self.model.name in relays(self.project)
        )

    def _keep(self, rows: Relation, side_table: Relation) -> None:
        draft = self.session.draft_class(self.session, side_table, self._project_view)
        with draft.publishing():
            draft.replace_table(f"SELECT * FROM {self.session.sql(rows)}", ())

    def _materialize(self, query: str, copies: Mapping[str, Relation]) -> int | None:
        model, session = self.model, self.session
        if model.kind == "view":
            for name, copy in copies.items():
                self.side_tables.append(lasting := copy_table(model, self.project.models[name]))
                self._keep(copy, lasting)
            self.draft.replace_view(query)
            return None
        ledger = BatchStore(self.project, session, model, self.record)
        # With a batch log but no consumer just now, batches are still counted, so that one that returns sees the gap.
        counted = model.appends and bool(ledger.keys or ledger.log)
        self.side_tables += [batches_table(model)] if counted else []
        strategy = STRATEGIES[model.profile.strategy](self.draft, model, self.indexes)
        if model.profile.partition_by:
            assert self.project.partitions
            assert self.window
            strategy = ReplaceWindow(self.draft, model, self.indexes, self.project.partitions, self.window, self.notify)

        def add_batch(rows: str) -> None:
            self.batch_log = ledger.add_batch(rows)

        if model.kind == "incremental" and self.has_history:
            batch = Batch.of(session, query)
            if may_retype(session, self._columns(), batch):
                self.draft.expect_retyping()
            if counted:
                batch.staged()
                strategy.before_append = lambda: add_batch(self._as_stored(batch))
            return strategy.next(batch)
        written = strategy.first(query)
        if counted and ledger.log and self.draft.stored == "table" and not (self.refresh or self.before.emptied):
            add_batch(f"SELECT * FROM {self.draft.sql}")
        elif counted:
            self.batch_log = ledger.begin_epoch(rebuilt=bool(ledger.log or (self.refresh and self.draft.stored)))
        return written

    def _admit(self) -> None:
        described = self.model.profile.columns
        if described and (self.model.kind != "custom" or self.session.kind(self.relation)):
            columns = self._columns()
            for column in described:
                named_column(column.name, columns, "columns", column.at("name"))
        self.order.check_results = self.gate.enforce(self.draft.relation)

    def _as_stored(self, batch: Batch) -> str:
        names = [(self.session.quote(column.name), column.type.name) for column in self._columns()]
        return batch.select(", ".join(f"{self.session.cast(f'q.{name}', kind)} AS {name}" for name, kind in names))

    def _protect_history(self) -> None:
        window = self.run.task.window
        if self.refresh and self.model.profile.partition_by and window and not window.whole:
            raise TealError(WINDOW_REFUSAL)
        if self.refresh:
            check_refresh(self.project, self.model, self.run.task.full_refresh)
        was_incremental = self.record and self.record.materialization == "incremental"
        if was_incremental and self.model.kind != "incremental" and self.has_history:
            raise TealError(
                f"{self.model.name} was last built as incremental, and its profile now says {self.model.kind}. To keep "
                f"the history, set 'materialization: incremental'. {discard_advice(self.draft, self.model)}"
            )

    def _drop_unused_side_tables(self) -> None:
        for name in set(self.before.side_tables) - {table.name for table in self.side_tables}:
            self.session.draft_class(self.session, Relation(BOOKKEEPING_SCHEMA, name)).drop()

    def _new_record(self) -> Record:
        runs = tuple(dict.fromkeys([*self.before.runs, self.run.task.uuid]))[-_REMEMBERED_RUNS:]
        return Record(
            materialization=self.model.kind,
            code_version=self.model.code_version,
            indexes=self.indexes.state,
            received=receipts(self.inputs.sources, self.inputs.how, self.before),
            side_tables=tuple(table.name for table in self.side_tables),
            runs=runs if self.model.kind in ("incremental", "custom") else (),
            batch_log=self.batch_log,
            built_until=self.built_until if self.model.profile.partition_by else None,
        )

    def _columns(self) -> list[Column]:
        return self.session.columns(self.draft.relation)

    def _project_view(self, relation: Relation) -> str | None:
        for model in self.project.models.values():
            here = self.project.same_database(model.connection, self.model.connection)
            if here and relation_of(self.project, model) == relation:
                with suppress(ProjectError):
                    if model.kind == "view":
                        return render(self.project, model, self.run.task).query().text
                return ""
        return None
