"""The batches that one build of a consumer takes from its producers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from teal_dagster.backends.session import Session
from teal_dagster.engine import advice
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import EVERYTHING, Receipt, Record
from teal_dagster.engine.transfer.batch_requests import BatchRequest, Delivery, next_delivery
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.upstreams import PythonUpstream, Upstream
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import Model


class Deliveries:
    def __init__(self, run: Run, how: Mapping[str, Handover], notify: Notify) -> None:
        self.run, self.project, self.how, self.notify = run, run.project, how, notify
        self.taken: dict[str, Delivery] = {}
        self._unacknowledged: list[tuple[Upstream, Model, Receipt]] = []

    @contextmanager
    def waiting(self, upstream: Upstream, session: Session, request: BatchRequest) -> Iterator[Rows | None]:
        """Give the batches that wait for the consumer, or None if it gets all that the producer holds now."""
        producer = upstream.producer
        with (self._looking if self.project.env else self._locking)(upstream, session) as record:
            if record and record.result and isinstance(upstream, PythonUpstream):
                upstream.result.record = record
            store = BatchStore(self.project, session, producer, record)
            delivery = self.taken[producer.name] = next_delivery(store, request)
            if delivery.receipt and not self.project.env:
                self._unacknowledged.append((upstream, request.consumer, delivery.receipt))
            if delivery.start == EVERYTHING:
                yield None
            elif record and record.result and record.result.kind == "value":
                _require_next(delivery, producer, request.consumer)
                yield None
            elif delivery.is_empty and (producer.appends or not session.kind(store.table)):
                stored = upstream.stored(session, Handover.NEW_ROWS) if producer.in_database else None
                yield stored and replace(stored, condition="1 = 0")
            else:
                yield store.waiting_rows(delivery.start, delivery.end)

    @contextmanager
    def _locking(self, upstream: Upstream, session: Session) -> Iterator[Record | None]:
        records.prepare(self.run, session)
        with session.turn(upstream.relation):
            yield records.read(session, upstream.relation)

    @contextmanager
    def _looking(self, upstream: Upstream, session: Session) -> Iterator[Record | None]:
        """An environment neither writes to production nor holds it up, so it checks afterwards."""
        record = records.peek(session, upstream.relation)
        yield record if record.materialization else None
        if records.peek(session, upstream.relation).batch_log != record.batch_log:
            raise TealError("Another run changed its batches meanwhile. Run again.")

    @property
    def nothing_waited(self) -> bool:
        return bool(self.taken) and all(delivery.is_empty for delivery in self.taken.values())

    @property
    def started_over(self) -> bool:
        return any(delivery.starts_over for delivery in self.taken.values())

    @property
    def more_wait(self) -> bool:
        return any(delivery.more_wait for delivery in self.taken.values())

    def receipts(self, before: Record) -> dict[str, Receipt]:
        """Return what the consumer has received, once the rows that it took are stored."""
        producers = [self.project.models[name] for name, how in self.how.items() if how is Handover.NEW_ROWS]
        earlier = {
            producer.name: before.received[name]
            for producer in producers
            for name in (producer.profile.renamed_from, producer.name)
            if name in before.received
        }
        return earlier | {name: delivery.receipt for name, delivery in self.taken.items() if delivery.receipt}

    def acknowledge(self) -> None:
        """Let the producers prune. The consumer has committed, so a failure here must not fail it."""
        while self._unacknowledged:
            upstream, consumer, receipt = self._unacknowledged.pop()
            producer, relation = upstream.producer, upstream.relation
            try:
                with self.run.session(home_connection(self.project, producer), self.notify) as session:
                    with session.turn(relation):
                        store = BatchStore(self.project, session, producer, records.read(session, relation))
                        store.acknowledge(consumer, receipt)
            except TealError as error:
                self.notify(f"{producer.name} keeps the batches that {consumer.name} has received: {error}")


def _require_next(delivery: Delivery, producer: Model, consumer: Model) -> None:
    if delivery.end - delivery.start != 1:
        state = "has had it" if delivery.is_empty else "has missed one before it"
        raise TealError(
            f"{producer.name} returns no frame, so only its latest value is kept, and {consumer.name} {state}. Have it "
            f"return a DataFrame, and run {advice.full_refresh(producer.name + '+')}."
        )
