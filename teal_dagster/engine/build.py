"""Builds one SQL model: takes its turn, renders it, fetches its inputs, writes and commits."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine import ledger, records
from teal_dagster.engine.checks import Examiner
from teal_dagster.engine.evolution import Batch, discard_advice, may_retype
from teal_dagster.engine.facts import add_facts
from teal_dagster.engine.failures import blaming
from teal_dagster.engine.fields import named_column
from teal_dagster.engine.indexes import Indexes
from teal_dagster.engine.inputs import Inputs
from teal_dagster.engine.ledger import Ledger, Receipt
from teal_dagster.engine.outcomes import Built, Order
from teal_dagster.engine.refresh import WINDOW_REFUSAL, check_refresh
from teal_dagster.engine.rendering import Script, render
from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.scripts import commits_midway, run_script
from teal_dagster.engine.side_tables import batches_table, copy_table, result_table
from teal_dagster.engine.sources import Claim
from teal_dagster.engine.strategies import STRATEGIES
from teal_dagster.engine.windows import ReplaceWindow
from teal_dagster.errors import ProjectError, TealError
from teal_dagster.project.combinations import no_rollback
from teal_dagster.project.handover import Handover, handovers, takers
from teal_dagster.project.model import Check, Model
from teal_dagster.project.rules import BOOKKEEPING_SCHEMA
from teal_dagster.project.secrets import mask


def build(run: Run, order: Order, notify: Notify) -> Built:
    model = order.model
    with blaming(model.file):
        inputs = Inputs(run, model, order.sources)
        gate = Examiner(run, order.gate, order.sources, gate=True)
        alone_on = model.connection if model.kind == "custom" else None
        with run.sessions([*inputs.connections, *gate.connections], notify, alone_on=alone_on) as sessions:
            session, relation = sessions[model.connection], relation_of(run.project, model)
            records.prepare(run, session)
            session.create_schema(relation.schema or "")
            with session.turn(relation):
                built = _Build(run, order, inputs, gate, sessions, notify).write()
    for source in inputs.sources.values():
        source.acknowledge(model, notify)
    return built


class _Build:
    def __init__(
        self, run: Run, order: Order, inputs: Inputs, gate: Examiner, sessions: Mapping[str, Session], notify: Notify
    ) -> None:
        self.started, self.notify = time.perf_counter(), notify
        self.run, self.project, self.order, self.model = run, run.project, order, order.model
        self.inputs, self.gate, self.sessions = inputs, gate, sessions
        self.session = sessions[self.model.connection]
        self.relation = relation_of(self.project, self.model)
        self.record = records.read(self.session, self.relation)
        self.before: dict[str, Any] = self.record.state if self.record else {}
        self.draft = self.session.draft_class(self.session, self.relation, self._project_view)
        self.indexes = Indexes(self.draft, self.model, self.before.get("indexes", {}))
        self.refresh = self.model.refreshable and self.model.name in run.task.full_refresh
        #: By the command `truncate` or `drop`.
        self.emptied = bool(self.before.get("emptied"))
        self.ledger: Ledger | None = None
        self.side_tables: list[Relation] = []

    @cached_property
    def has_history(self) -> bool:
        """False while the table is empty too, or a watermark such as max(id) would stay NULL for ever."""
        return self.draft.stored == "table" and not self.refresh and self.session.has_rows(self.relation)

    def write(self) -> Built:
        model, kind = self.model, self.model.kind
        self._protect_history()
        script = render(
            self.project,
            model,
            self.run.task,
            references=self.inputs.references,
            is_incremental=lambda: model.adds_to_history and self.has_history,
            model_fields=lambda: self.session.fields(self.relation) if self.draft.stored else "",
        )
        built = Built(mask(script.sql.strip()))
        # The first try committed, and failed only afterwards.
        done = self.order.is_retry and self.before.get("run") == self.run.task.uuid
        copies = {} if done else self.inputs.copy(self.sessions, script, self._claim)
        self.gate.fetch(self.sessions)
        if done or (kind in ("table", "view") and self._nothing_waits(copies)):
            built.rows_written = 0
            self.order.verdicts = self.gate.admit(self.relation)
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
                records.publish(self.draft, self._new_record(), self.record)
                self.draft.afterwards(self._drop_unused_side_tables)
        built.seconds = time.perf_counter() - self.started
        add_facts(built, self.run, self.session, model, script.sql if kind != "custom" else "", copies)
        return built

    def _claim(self, producer: str) -> Claim:
        receipt = self.before.get("received", {}).get(producer)
        # Any other script has no table of its own to miss.
        missing = not self.draft.stored and (self.model.kind != "custom" or self.model.scripts_own_table)
        starts_over = self.emptied or (self.refresh and not self.model.scripts_own_table)
        return Claim(self.model, receipt and Receipt(**receipt), missing or starts_over)

    def _nothing_waits(self, copies: Mapping[str, Relation]) -> bool:
        batched = [self.inputs.sources[name] for name in copies if self.inputs.how[name] is Handover.NEW_ROWS]
        return bool(batched) and all(source.nothing_waited for source in batched)

    def _run_script(self, script: Script) -> int:
        model, session = self.model, self.session
        if model.profile.atomic and not session.backend.can_roll_back(script.sql):
            raise TealError(no_rollback(self.project.connections[model.connection].type_name))
        if self.order.gate and commits_midway(script):
            raise TealError(
                "The script commits midway, so a blocking test could not hold its rows back. Drop one of them."
            )
        try:
            with session.transaction():
                with session.scripting(script.statements()):
                    rows, result = run_script(session, script, keep_result=self._result_is_taken())
                self._admit()
                self.side_tables += [result_table(model)] if result else []
                if together := bool(result or self._receipts() or model.profile.retries):
                    records.write(session, self.relation, self._new_record(), self.record)
                    self._drop_unused_side_tables()
                # Last, since creating a table commits on some databases.
                if result:
                    self._keep(result, result_table(model))
        except TealError as error:
            error.retryable &= model.profile.atomic and not commits_midway(script)
            raise
        if not together:
            # The script may have written to an attached database, and a transaction can write to only one.
            with session.transaction():
                records.write(session, self.relation, self._new_record(), self.record)
                self._drop_unused_side_tables()
        return rows

    def _result_is_taken(self) -> bool:
        if not self.model.profile.is_data_framed:
            return False
        readers: list[Model | Check] = [*takers(self.project, self.model, Handover.RESULT), *self.project.checks]
        by_readers = (handovers(self.project, reader).get(self.model.name) is Handover.RESULT for reader in readers)
        return self.order.has_outside_takers or any(by_readers)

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
        consumers = takers(self.project, model, Handover.NEW_ROWS)
        book = Ledger.of(self.record)
        # With a ledger but no consumer just now, batches are still counted, so that one that returns sees the gap.
        counted = model.appends and bool(consumers or book)
        self.side_tables += [batches_table(model)] if counted else []
        strategy_class = ReplaceWindow if model.profile.partition_by else STRATEGIES[model.profile.strategy]
        strategy = strategy_class(self.draft, model, self.indexes, self.run.task.window)

        def add_batch(rows: str) -> None:
            self.ledger = ledger.add_batch(session, model, consumers, book or Ledger(), rows)

        if model.kind == "incremental" and self.has_history:
            batch = Batch.of(session, query)
            if may_retype(session, self._columns(), batch):
                self.draft.expect_retyping()
            if counted:
                batch.staged()
                strategy.before_append = lambda: add_batch(self._as_stored(batch))
            return strategy.next(batch)
        written = strategy.first(query)
        if counted and book and self.draft.stored == "table" and not (self.refresh or self.emptied):
            add_batch(f"SELECT * FROM {self.draft.sql}")
        elif counted:
            self.ledger = ledger.begin_epoch(
                book, consumers, rebuilt=bool(book or (self.refresh and self.draft.stored))
            )
        return written

    def _admit(self) -> None:
        described = self.model.profile.columns
        if described and (self.model.kind != "custom" or self.session.kind(self.relation)):
            columns = self._columns()
            for column in described:
                named_column(column.name, columns, "columns", column.at("name"))
        self.order.verdicts = self.gate.admit(self.draft.relation)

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

    def _receipts(self) -> dict[str, Any]:
        old, how = self.before.get("received", {}), self.inputs.how
        kept = {name: receipt for name, receipt in old.items() if how.get(name) is Handover.NEW_ROWS}
        return kept | {name: asdict(one.receipt) for name, one in self.inputs.sources.items() if one.receipt}

    def _drop_unused_side_tables(self) -> None:
        for name in set(self.before.get("side_tables", ())) - {table.name for table in self.side_tables}:
            self.session.draft_class(self.session, Relation(BOOKKEEPING_SCHEMA, name)).drop()

    def _new_record(self) -> records.Record:
        side_tables = [table.name for table in self.side_tables]
        parts = {"indexes": self.indexes.state, "received": self._receipts(), "side_tables": side_tables}
        parts |= {"run": self.run.task.uuid} if self.model.kind in ("incremental", "custom") else {}
        state = {key: part for key, part in parts.items() if part} | (self.ledger.state if self.ledger else {})
        return records.Record(self.model.kind, self.model.code_version, state)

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
