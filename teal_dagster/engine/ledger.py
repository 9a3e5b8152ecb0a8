"""Delivers each batch of a framed incremental to each consumer exactly once.

The producer numbers its batches and stores each one ahead of its rows; it counts once the ledger, which is published
with the rows, says so. A consumer publishes a receipt with its own rows, and that receipt alone decides what it gets
next. Afterwards it tells the producer, which can then prune; if it dies first, the batches are merely kept longer.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine import records
from teal_dagster.engine.evolution import Batch, fit
from teal_dagster.engine.side_tables import batches_table
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model

BATCH_COLUMN = "_teal_batch"
#: In place of a batch number: the consumer is owed the whole table.
EVERYTHING = -1


@dataclass(frozen=True)
class Receipt:
    epoch: str
    batch: int


@dataclass(frozen=True)
class Ledger:
    #: Changes whenever the table is built from nothing.
    epoch: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: Whether this epoch replaced rows that consumers may hold.
    rebuilt: bool = False
    #: The batch with which the epoch began, and the latest.
    first: int = 0
    batch: int = 0
    #: For each consumer, the last batch that it is known to have.
    delivered: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, record: records.Record | None) -> Ledger | None:
        return cls(**record.state["ledger"]) if record and "ledger" in record.state else None

    @property
    def state(self) -> dict[str, Any]:
        return {"ledger": asdict(self)}

    def start_for(self, consumer: Model, receipt: Receipt | None, producer: Model) -> int:
        """Return the batch after which the consumer's rows begin. The consumer has rows of its own to keep."""
        known = self.delivered.get(consumer.name, self.batch)
        way = (
            f"teal-dagster truncate {consumer.name}"
            if consumer.scripts_own_table
            else f"--full-refresh --select {consumer.name}"
        )
        remedy = f"To take all its rows again, run `{way}`."
        if receipt and receipt.epoch == self.epoch:
            if not known <= receipt.batch <= self.batch:
                raise TealError(
                    f"The batches of {producer.name} no longer follow on from the last one received. {remedy}"
                )
            return receipt.batch
        started_over = (self.rebuilt and (receipt or known == EVERYTHING)) or (receipt and known == EVERYTHING)
        if started_over and (consumer.appends or consumer.kind == "custom"):
            raise TealError(
                f"{producer.name} was rebuilt from nothing, so its rows would be appended twice. {remedy} "
                "If its database is new on every run, make it a table."
            )
        return known


def begin_epoch(before: Ledger | None, consumers: Sequence[Model], *, rebuilt: bool) -> Ledger:
    """Note a build from nothing. Its batch is the table itself."""
    batch = before.batch + 1 if before else 1
    return Ledger(rebuilt=rebuilt, first=batch, batch=batch, delivered={one.name: EVERYTHING for one in consumers})


def add_batch(session: Session, producer: Model, consumers: Sequence[Model], ledger: Ledger, query: str) -> Ledger:
    """Keep the new rows for the consumers. Rows from before a consumer is first seen count as delivered."""
    delivered = {consumer.name: ledger.delivered.get(consumer.name, ledger.batch) for consumer in consumers}
    _prune(session, producer, replace(ledger, delivered=delivered))
    ledger = replace(ledger, batch=ledger.batch + 1, delivered=delivered)
    if consumers:
        log = session.draft_class(session, batches_table(producer))
        number = session.cast(str(ledger.batch), session.type_name(SqlType(Family.INTEGER, 64)) or "")
        batch = Batch.of(session, f"SELECT q.*, {number} AS {BATCH_COLUMN} FROM ({query}) AS q")
        with log.publishing():
            if log.stored and session.has_rows(log.relation):
                change = fit(log, producer, batch, session.columns(log.relation))
                log.alter(change.added, change.retyped, ())
                log.append(batch.columns, batch.query)
            else:
                log.replace_table(batch.query, ())
    return ledger


def waiting_rows(session: Session, producer: Model, start: int, end: int) -> tuple[Relation, list[Column], str]:
    table = batches_table(producer)
    columns = [column for column in session.columns(table) if column.name != BATCH_COLUMN]
    return table, columns, f"{BATCH_COLUMN} > {start} AND {BATCH_COLUMN} <= {end}"


def acknowledge(session: Session, producer: Model, relation: Relation, consumer: Model, receipt: Receipt) -> None:
    with session.turn(relation):
        record = records.read(session, relation)
        ledger = Ledger.of(record)
        if record and ledger and ledger.epoch == receipt.epoch:
            last = max(receipt.batch, ledger.delivered.get(consumer.name, EVERYTHING))
            ledger = replace(ledger, delivered={**ledger.delivered, consumer.name: last})
            with session.transaction():
                records.write(session, relation, replace(record, state=record.state | ledger.state), record)
                _prune(session, producer, ledger)


def _prune(session: Session, producer: Model, ledger: Ledger) -> None:
    """Delete what all have received, what an earlier epoch left, and what a build that never published left."""
    log = session.draft_class(session, batches_table(producer))
    if not ledger.delivered:
        log.drop()
    elif log.stored:
        floor = max(ledger.first, min(ledger.delivered.values()))
        with log.publishing():
            log.delete(f"{BATCH_COLUMN} <= {floor} OR {BATCH_COLUMN} > {ledger.batch}")
