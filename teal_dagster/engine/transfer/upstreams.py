"""The producer's side of a transfer: what its IO manager gives a consumer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.materialize.window import window_condition
from teal_dagster.engine.output_files import OutputFiles
from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.side_tables import batches_table, result_table
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import EVERYTHING, Receipt, Record
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.engine.transfer.delivery import BatchRequest, Delivery, next_delivery
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Window

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Rows:
    """Some rows of a relation, not yet read."""

    session: Session
    relation: Relation
    columns: list[Column]
    condition: str = "1 = 1"

    @classmethod
    def of(cls, session: Session, relation: Relation) -> Rows:
        if not session.kind(relation):
            raise TealError(f"{relation} does not exist on the connection '{session.backend.name}'. Build it first.")
        return cls(session, relation, session.columns(relation))

    def copy_to(self, target: Session, name: str) -> Relation:
        session = self.session
        if target is session:
            query = f"SELECT {session.names(self.columns)} FROM {session.sql(self.relation)} WHERE {self.condition}"
            return session.stage(query, name)[0]
        with session.export(self.relation, self.columns, target.backend.dialect, self.condition) as frame:
            return target.load(name, frame)

    def to_arrow(self, *, stream: bool = False) -> pa.Table | pa.RecordBatchReader:
        from teal_dagster.backends.duckdb.python import to_arrow

        with self.session.export(self.relation, self.columns, "duckdb", self.condition) as frame:
            with to_arrow(frame) as reader:
                return _detached(reader, stream)


def _detached(reader: pa.RecordBatchReader, stream: bool) -> pa.Table | pa.RecordBatchReader:
    """Return the rows in a form that outlasts their source."""
    from teal_dagster.backends.batches import spooled

    return spooled(reader) if stream else reader.read_all().replace_schema_metadata()


def load_arrow(target: Session, name: str, reader: pa.RecordBatchReader) -> Relation:
    from teal_dagster.backends.duckdb.python import from_arrow

    with from_arrow(reader, target.backend.dialect) as frame:
        return target.load(name, frame)


class Upstream:
    """One model's rows, read only when the consumer asks: what is new to it holds still only under its turn."""

    def __init__(self, run: Run, producer: Model, notify: Notify = lambda _: None) -> None:
        self.run, self.producer, self.notify = run, producer, notify
        self.relation = relation_of(run.project, producer)
        self.result = PythonResult(run, producer, notify)
        #: Set once new rows were handed out, for the consumer to store and then acknowledge.
        self.delivery: Delivery | None = None

    @cached_property
    def is_stored_frame(self) -> bool:
        """A Python asset that returns no frame may have written the relation of its name itself."""
        if self.producer.kind != "raw":
            return not self.producer.in_database
        record = self.result.record
        # A relay may return nothing when it has nothing to pass on.
        return self.result.is_frame or bool(record.batch_log and record.result and record.result.kind == "none")

    def connection(self, how: Handover) -> str | None:
        """Name the connection that its rows are read through, if any."""
        if how is Handover.NEW_ROWS and (self.is_stored_frame or self.producer.in_database):
            return home_connection(self.run.project, self.producer)
        return None if self.is_stored_frame else self.producer.connection

    def copy_to(self, own: Session, target: Session, name: str, how: Handover, claim: BatchRequest | None) -> Relation:
        """Make a temporary table in the target. `own` is a session on `connection`."""
        if self.producer.output:
            with self.written_rows(target if target.backend.dialect == "duckdb" else None) as rows:
                return rows.copy_to(target, name)
        with self._waiting(own, how, claim if self.is_stored_frame or self.producer.in_database else None) as waiting:
            if waiting or not self.is_stored_frame:
                return (waiting or self._stored(own, how)).copy_to(target, name)
            with self.result.open() as kept:
                if not (kept and kept.is_frame):
                    raise TealError(f"The last run of {self.producer.name} returned no frame.")
                return load_arrow(target, name, kept.reader)

    def to_python(
        self, how: Handover, claim: BatchRequest | None = None, window: Window | None = None, *, stream: bool = False
    ) -> Any:
        """Return an Arrow table, a reader if `stream`, or the other value that a Python asset returned."""
        if self.producer.output:
            with working_in(self.run.project.root), self.written_rows() as rows:
                return rows.to_arrow(stream=stream)
        if not self.producer.in_database and how is not Handover.NEW_ROWS:
            return self._returned(stream)
        home = home_connection(self.run.project, self.producer)
        with self.run.session(home, self.notify) as session, self._waiting(session, how, claim) as waiting:
            if not (waiting or self.producer.in_database):
                return self._returned(stream)
            rows = waiting or self._stored(session, how)
            if window:
                rows = replace(rows, condition=window_condition(session, self.producer, rows.columns, window))
            return rows.to_arrow(stream=stream)

    def _returned(self, stream: bool) -> Any:
        with self.result.open() as kept:
            if kept is None:
                raise TealError(f"{self.producer.name} has no kept result. Run it first.")
            return _detached(kept.reader, stream) if kept.is_frame else kept.value()

    @contextmanager
    def written_rows(self, duckdb: Session | None = None) -> Iterator[Rows]:
        """Read a pipeline's output from its files, in that session or else in memory."""
        from teal_dagster.backends.duckdb.python import in_memory

        view = Relation(None, "_teal_written")
        with nullcontext(duckdb) if duckdb else in_memory() as session:
            query = OutputFiles(self.run, self.producer).query(session)
            session.execute(f"CREATE OR REPLACE TEMPORARY VIEW {session.sql(view)} AS {query}")
            yield Rows(session, view, session.columns(view))

    def _stored(self, session: Session, how: Handover) -> Rows:
        result = result_table(self.producer)
        is_result = self.producer.kind == "custom" and how is not Handover.RELATION and session.kind(result)
        return Rows.of(session, result if is_result else self.relation)

    @contextmanager
    def _waiting(self, session: Session, how: Handover, claim: BatchRequest | None) -> Iterator[Rows | None]:
        """Give the batches that wait for the consumer, or None if it gets all that the producer holds now."""
        if not (how is Handover.NEW_ROWS and claim):
            yield None
            return
        records.prepare(self.run, session)
        with session.turn(self.relation):
            record = records.read(session, self.relation)
            if record and record.result:
                self.result.record = record
            ledger = BatchStore(self.run.project, session, self.producer, record)
            self.delivery = delivery = next_delivery(ledger, claim)
            if delivery.start == EVERYTHING:
                yield None
            elif record and record.result and record.result.kind == "value":
                self._require_next(delivery, claim.consumer)
                yield None
            elif delivery.is_empty and (self.producer.appends or not session.kind(batches_table(self.producer))):
                yield replace(self._stored(session, how), condition="1 = 0") if self.producer.in_database else None
            else:
                yield Rows(session, *ledger.waiting_rows(delivery.start, delivery.end))

    def _require_next(self, delivery: Delivery, consumer: Model) -> None:
        if delivery.end - delivery.start != 1:
            name, state = self.producer.name, "has had it" if delivery.is_empty else "has missed one before it"
            raise TealError(
                f"{name} returns no frame, so only its latest value is kept, and {consumer.name} {state}. Have it "
                f"return a DataFrame, and run `--full-refresh --select {name}+`."
            )

    def acknowledge(self, consumer: Model) -> None:
        """Let the producer prune. The consumer has committed, so a failure here must not fail it."""
        if not (self.delivery and self.delivery.receipt):
            return
        project = self.run.project
        try:
            with self.run.session(home_connection(project, self.producer), self.notify) as session:
                with session.turn(self.relation):
                    ledger = BatchStore(project, session, self.producer, records.read(session, self.relation))
                    ledger.acknowledge(consumer, self.delivery.receipt)
        except TealError as error:
            self.notify(f"{self.producer.name} keeps the batches that {consumer.name} has received: {error}")


def receipts(sources: Mapping[str, Upstream], how: Mapping[str, Handover], before: Record) -> dict[str, Receipt]:
    """Return what a consumer has received, once the rows that it took from these sources are stored."""
    earlier = {name: receipt for name, receipt in before.received.items() if how.get(name) is Handover.NEW_ROWS}
    return earlier | {
        name: one.delivery.receipt for name, one in sources.items() if one.delivery and one.delivery.receipt
    }


def started_over(sources: Mapping[str, Upstream]) -> bool:
    return any(one.delivery and one.delivery.starts_over for one in sources.values())
