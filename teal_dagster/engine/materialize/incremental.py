"""Adds to a table by the model's strategy, or replaces a window of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from teal_dagster.backends.draft import Draft
from teal_dagster.engine.materialize.change_feed import ChangeFeed
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.refresh import WINDOW_REFUSAL
from teal_dagster.engine.materialize.strategies import STRATEGIES, Append
from teal_dagster.engine.materialize.table import TableMaterializer
from teal_dagster.engine.materialize.tombstones import Tombstones
from teal_dagster.engine.materialize.window import (
    ReplaceWindow,
    newest_built,
    partition_row_counts,
    progress,
    window_for,
)
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.schema_changes import Batch, may_retype
from teal_dagster.engine.state.record import Record
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Partitions, Window


def strategy_for(
    draft: Draft,
    model: Model,
    indexes: Indexes,
    partitions: Partitions | None,
    window: Window | None,
    notify: Notify,
    tombstones: Callable[[], Tombstones],
) -> Append:
    if model.profile.partition_by and partitions and window:
        return ReplaceWindow(draft, model, indexes, partitions, window, notify)
    if model.profile.latest_by or model.profile.delete_when:
        return ChangeFeed(draft, model, indexes, tombstones())
    return STRATEGIES[model.profile.strategy](draft, model, indexes)


class IncrementalMaterializer(TableMaterializer):
    has_memory = True

    @classmethod
    def window_due(cls, run: Run, model: Model, record: Record) -> Window | None:
        return (
            window_for(run.project, model, run.task, record.built_until)
            if model.profile.partition_by
            else run.task.window
        )

    def write(self) -> BuildResult:
        if not self.model.profile.partition_by:
            return super().write()
        if self.is_refresh and self.task.window and not self.task.window.whole:
            raise TealError(WINDOW_REFUSAL)
        newest = newest_built(self.project, self.session, self.model, self.before) if self.has_history else None
        window = window_for(self.project, self.model, self.task, newest)
        self.task = replace(self.task, window=window)
        self.note(**progress(self.project, self.model, self.sessions, self.before, newest, window))
        return replace(super().write(), window=window)

    def is_done(self) -> bool:
        nothing_due = self.model.profile.partition_by and self.task.window and self.task.window.is_empty
        return super().is_done() or bool(nothing_due and self.has_history)

    def store(self, query: str) -> int:
        strategy, batches = self._strategy(), self._batches()
        if self.has_history:
            batch = Batch.of(self.session, query)
            if may_retype(self.session, self.session.columns(self.draft.relation), batch):
                self.draft.expect_retyping()
            if batches:
                batch.staged()
                strategy.before_append = lambda: self.note(batch_log=batches.add_batch(self._as_stored(batch)))
            return strategy.next(batch)
        self.draft.expect_increment()
        written = strategy.first(query)
        if batches and batches.log and self.draft.stored == "table" and not (self.is_refresh or self.before.emptied):
            self.note(batch_log=batches.add_batch(f"SELECT * FROM {self.draft.sql}"))
        elif batches:
            rebuilt = bool(batches.log or (self.is_refresh and self.draft.stored))
            self.note(batch_log=batches.begin_epoch(rebuilt=rebuilt))
        return written

    def describe(self, result: BuildResult) -> BuildResult:
        if self.model.profile.partition_by:
            counts = partition_row_counts(self.project, self.session, self.model, self.run.task, result.window)
            result = replace(result, partition_row_counts=counts)
        return super().describe(result)

    def row_count(self, result: BuildResult) -> int | None:
        """An increment's cost must not grow with its table."""
        inspector = self.session.inspector
        if self.has_history and not (inspector.counts_quickly or inspector.is_small(self.relation)):
            return None
        return super().row_count(result)

    def _strategy(self) -> Append:
        model, partitions, window = self.model, self.project.partitions, self.task.window
        tombstones = partial(Tombstones, self)
        return strategy_for(self.draft, model, self.indexes(), partitions, window, self.log.warning, tombstones)

    def _batches(self) -> BatchStore | None:
        store = BatchStore(self.project, self.session, self.model, self.stored_record)
        # With a log but no consumer just now, batches are still counted, so that one that returns sees the gap.
        if not (self.model.appends and (store.keys or store.log)):
            return None
        self.keep_side_table(store.table)
        return store

    def _as_stored(self, batch: Batch) -> str:
        session = self.session
        names = [(session.quote(column.name), column.type.name) for column in session.columns(self.draft.relation)]
        return batch.select(", ".join(f"{session.cast(f'q.{name}', kind)} AS {name}" for name, kind in names))


MATERIALIZER = IncrementalMaterializer
