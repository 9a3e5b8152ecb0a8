"""The producer's side of a transfer: what its IO manager gives a consumer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine import ledger, records
from teal_dagster.engine.folder import working_in
from teal_dagster.engine.ledger import EVERYTHING, Ledger, Receipt
from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.side_tables import result_table
from teal_dagster.engine.windows import window_condition
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Window

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Claim:
    """What a consumer says of itself when it asks for new rows."""

    consumer: Model
    receipt: Receipt | None = None
    #: Its table is missing, or it is being built from nothing.
    needs_everything: bool = False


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


class Source:
    """One model's rows, read only when the consumer asks: what is new to it holds still only under its turn."""

    def __init__(self, run: Run, producer: Model) -> None:
        self.run, self.producer = run, producer
        self.relation = relation_of(run.project, producer)
        #: Set once new rows were handed out, for the consumer to store and then acknowledge.
        self.receipt: Receipt | None = None
        self.nothing_waited = False

    @cached_property
    def is_kept_frame(self) -> bool:
        """A Python asset that returns no frame may have written the relation of its name itself."""
        if self.producer.kind != "raw":
            return not self.producer.in_database
        with self.run.kept.open(self.producer) as kept:
            return bool(kept and kept.is_frame)

    def copy_to(self, own: Session, target: Session, name: str, how: Handover, claim: Claim | None) -> Relation:
        """Make a temporary table in the target. `own` is a session on the producer's database."""
        if self.producer.output:
            with self.written_rows(target if target.backend.dialect == "duckdb" else None) as rows:
                return rows.copy_to(target, name)
        if self.is_kept_frame:
            with self.run.kept.open(self.producer) as kept:
                assert kept
                return load_arrow(target, name, kept.reader)
        with self.rows(own, how, claim) as rows:
            return rows.copy_to(target, name)

    def to_python(
        self,
        notify: Notify,
        how: Handover,
        claim: Claim | None = None,
        window: Window | None = None,
        *,
        stream: bool = False,
    ) -> Any:
        """Return an Arrow table, a reader if `stream`, or the other value that a Python asset returned."""
        if self.producer.output:
            with working_in(self.run.project.root), self.written_rows() as rows:
                return rows.to_arrow(stream=stream)
        if self.producer.kind == "raw":
            with self.run.kept.open(self.producer) as kept:
                if kept is None:
                    raise TealError(f"{self.producer.name} has no kept result. Run it first.")
                return _detached(kept.reader, stream) if kept.is_frame else kept.value()
        with self.run.session(self.producer.connection, notify) as session, self.rows(session, how, claim) as rows:
            if window:
                rows = replace(rows, condition=window_condition(session, self.producer, rows.columns, window))
            return rows.to_arrow(stream=stream)

    @contextmanager
    def written_rows(self, duckdb: Session | None = None) -> Iterator[Rows]:
        """Read a pipeline's output from its files, in that session or else in memory."""
        from teal_dagster.backends.duckdb.python import in_memory

        assert self.producer.output
        file, root = self.producer.output.file, self.run.project.root
        if not (root / file.path).exists():
            raise TealError(f"E-IO-001: {file.path} does not exist. Run {self.producer.name} first.")
        with self.run.kept.open(self.producer) as kept:
            types = kept.value() if kept and not kept.is_frame else None
        view = Relation(None, "_teal_written")
        with nullcontext(duckdb) if duckdb else in_memory() as session:
            session.execute(f"CREATE OR REPLACE TEMPORARY VIEW {session.sql(view)} AS FROM {file.reader(root, types)}")
            yield Rows(session, view, session.columns(view))

    @contextmanager
    def rows(self, session: Session, how: Handover, claim: Claim | None) -> Iterator[Rows]:
        with ExitStack() as stack:
            if how is Handover.NEW_ROWS and claim:
                records.prepare(self.run, session)
                stack.enter_context(session.turn(self.relation))
                yield self._new_rows(session, claim)
            else:
                result = result_table(self.producer)
                yield Rows.of(session, result if how is Handover.RESULT and session.kind(result) else self.relation)

    def _new_rows(self, session: Session, claim: Claim) -> Rows:
        whole = Rows.of(session, self.relation)
        book = Ledger.of(records.read(session, self.relation))
        start = EVERYTHING if claim.needs_everything else 0
        if book:
            start = start or book.start_for(claim.consumer, claim.receipt, self.producer)
            self.receipt = Receipt(book.epoch, book.batch)
        if start == EVERYTHING:
            return whole
        if not book or start == book.batch:
            self.nothing_waited = True
            return Rows(session, self.relation, whole.columns, "1 = 0")
        return Rows(session, *ledger.waiting_rows(session, self.producer, start, book.batch))

    def acknowledge(self, consumer: Model, notify: Notify) -> None:
        """Let the producer prune. The consumer has committed, so a failure here must not fail it."""
        if self.receipt:
            try:
                with self.run.session(self.producer.connection, notify) as session:
                    ledger.acknowledge(session, self.producer, self.relation, consumer, self.receipt)
            except TealError as error:
                notify(f"{self.producer.name} keeps the batches that {consumer.name} has received: {error}")
