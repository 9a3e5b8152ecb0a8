"""Delivers each batch of a producer to each consumer exactly once.

The producer numbers its batches and stores each one ahead of its rows; it counts once the batch log, which is published
with the rows, says so. A consumer publishes a receipt with its own rows, and that receipt alone decides what it gets
next. Afterwards it tells the producer, which can then prune; if it dies first, the batches are merely stored longer.
"""

from __future__ import annotations

from datetime import timedelta

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.engine.schema_changes import Batch, fit
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import subscriber_key
from teal_dagster.engine.state.record import EVERYTHING, BatchLog, Receipt, Record, Subscription, new_token, today
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.project.handover import Handover, consumers_of
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project

BATCH_COLUMN = "_teal_batch"
#: How long batches wait for a consumer of another project or config file that no longer comes.
_PATIENCE = timedelta(days=90)


class BatchStore:
    """One producer's batches. Used under its lock."""

    def __init__(self, project: Project, session: Session, producer: Model, record: Record | None) -> None:
        self.project, self.session, self.producer, self.record = project, session, producer, record
        self.table = project.resolver.batches_table(producer)
        consumers = consumers_of(project, producer, Handover.NEW_ROWS)
        #: The subscriber key of each consumer in this project.
        self.keys = {one.name: subscriber_key(project, one, producer) for one in consumers}
        self.log = record.batch_log if record else None
        if self.log:
            # Format 1 knew consumers by name alone.
            current = dict(self.keys)
            for one in (one for one in consumers if one.former):
                key, former = self.keys[one.name], one.profile.renamed_from
                current |= dict.fromkeys((former, former + key.removeprefix(one.name)), key)
            # Of two entries for one consumer, the one that is owed more counts.
            known = sorted(self.log.subscriptions.items(), key=lambda item: -item[1].batch)
            named = {current.get(key, key): one for key, one in known}
            self.log = self.log.changed(subscriptions=named)

    def position(self, consumer: Model) -> int | None:
        """Return the last batch that the consumer is known to have."""
        known = self.log and self.log.subscriptions.get(self.keys[consumer.name])
        return known.batch if known else None

    def begin_epoch(self, *, rebuilt: bool, query: str | None = None) -> BatchLog:
        """Note a start from nothing. Its batch is the query's rows, or else the producer's table itself."""
        batch = self.log.batch + 1 if self.log else 1
        owed = {key: one.changed(batch=EVERYTHING) for key, one in self._subscriptions(EVERYTHING).items()}
        if query:
            self._store(batch, query, replace=True)
        return BatchLog(
            epoch=new_token(),
            rebuilt=rebuilt,
            first=batch,
            batch=batch,
            pruned=batch - 1 if query else batch,
            tokens={batch: new_token()},
            subscriptions=owed,
            former_names=self.log.former_names if self.log else (),
        )

    def add_batch(self, query: str | None) -> BatchLog:
        """Keep the new rows for the consumers. Rows from before a consumer is first seen count as delivered."""
        log = self.log or BatchLog(epoch=new_token())
        log = self._prune(log.changed(subscriptions=self._subscriptions(log.batch)))
        batch = log.batch + 1
        if log.subscriptions and query:
            self._store(batch, query)
        pruned = log.pruned if log.subscriptions else batch
        return log.changed(batch=batch, pruned=pruned, tokens=log.tokens | {batch: new_token()})

    def relay(self, query: str | None, *, starts_over: bool) -> BatchLog:
        """Note a build of a relay, whose rows are all new. Without a query it has none to store."""
        if starts_over or not self.log:
            return self.begin_epoch(rebuilt=starts_over and self.record is not None, query=query)
        return self.add_batch(query)

    def waiting_rows(self, start: int, end: int) -> Rows:
        columns = [column for column in self.session.columns(self.table) if column.name != BATCH_COLUMN]
        return Rows(self.session, self.table, columns, f"{BATCH_COLUMN} > {start} AND {BATCH_COLUMN} <= {end}")

    def subscribe(self, consumer: Model, batch: int) -> None:
        """Note that the consumer needs nothing up to this batch, and prune. An environment only looks."""
        assert self.record
        assert self.log
        if self.project.env:
            return
        noted = self._subscription(max(batch, self.position(consumer) or EVERYTHING))
        log = self.log.changed(subscriptions=self.log.subscriptions | {self.keys[consumer.name]: noted})
        relation = self.project.resolver.relation(self.producer)
        with self.session.transaction():
            # The record first: where this is no transaction, it must not promise rows that are gone.
            records.write(self.session, relation, self.record.changed(batch_log=_advanced(log)), self.record)
            self._prune(log)

    def acknowledge(self, consumer: Model, receipt: Receipt) -> None:
        log = self.log
        if log and log.epoch == receipt.epoch and log.tokens.get(receipt.batch, "") == receipt.token:
            self.subscribe(consumer, receipt.batch)

    def _subscription(self, batch: int) -> Subscription:
        return Subscription(batch=batch, project=self.project.name, seen=today())

    def _subscriptions(self, newcomers_at: int) -> dict[str, Subscription]:
        """Add this project's new consumers, and drop those that it no longer has."""

        def stays(key: str, one: Subscription) -> bool:
            removed = one.project in (self.project.name, "") and key.partition("@")[0] not in self.keys
            return key in self.keys.values() or not (removed or today() - one.seen > _PATIENCE)

        known = self.log.subscriptions if self.log else {}
        newcomers = dict.fromkeys(self.keys.values(), self._subscription(newcomers_at))
        return newcomers | {key: one for key, one in known.items() if stays(key, one)}

    def _store(self, number: int, query: str, *, replace: bool = False) -> None:
        session = self.session
        table = open_draft(session, self.table)
        typed = session.cast(str(number), session.type_name(SqlType(Family.INTEGER, 64)) or "")
        batch = Batch.of(session, f"SELECT q.*, {typed} AS {BATCH_COLUMN} FROM ({query}) AS q")
        with table.publishing():
            if table.stored and not replace and session.has_rows(table.relation):
                change = fit(table, self.producer, batch, session.columns(table.relation))
                table.alter(change.added, change.retyped, ())
                table.append(batch.columns, batch.query)
            else:
                table.replace_table(batch.query, ())

    def _prune(self, log: BatchLog) -> BatchLog:
        """Delete what all have received, what an earlier epoch left, and what a build that never published left."""
        log, table = _advanced(log), open_draft(self.session, self.table)
        if not log.subscriptions:
            table.drop()
        elif table.stored:
            with table.publishing():
                table.delete(f"{BATCH_COLUMN} <= {log.pruned} OR {BATCH_COLUMN} > {log.batch}")
        return log


def _advanced(log: BatchLog) -> BatchLog:
    pruned = max(log.pruned, min((one.batch for one in log.subscriptions.values()), default=log.batch))
    return log.changed(pruned=pruned, tokens={batch: one for batch, one in log.tokens.items() if batch >= pruned})
