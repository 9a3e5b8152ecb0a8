"""Rows that are not yet read, and where they can go."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation

if TYPE_CHECKING:
    import pyarrow as pa

    from teal_dagster.backends.frames import Frame


def stand_in(session: Session, name: str, frame: Frame) -> Relation:
    """Make a copy without rows, from which the database tells the names and types of a query's columns."""
    return session.load(name, replace(frame, batches=iter(())))


@dataclass(frozen=True)
class Rows:
    """Some rows of a relation."""

    session: Session
    relation: Relation
    columns: list[Column]
    condition: str = "1 = 1"

    @classmethod
    def of(cls, session: Session, relation: Relation, advice: str = " Build it first.") -> Rows:
        if not session.kind(relation):
            raise TealError(f"{relation} does not exist on the connection '{session.backend.name}'.{advice}")
        return cls(session, relation, session.columns(relation))

    def copy_to(self, target: Session, name: str) -> Relation:
        """Make a temporary table in the target."""
        session = self.session
        if target is session:
            query = f"SELECT {session.names(self.columns)} FROM {session.sql(self.relation)} WHERE {self.condition}"
            return session.stage(query, name)[0]
        with self.frame_for(target) as frame:
            return target.load(name, frame)

    @contextmanager
    def frame_for(self, target: Session) -> Iterator[Frame]:
        session = self.session
        is_at_hand = session.backend.locks_a_file and session.kind(self.relation) == "table"
        with session.export(self.relation, self.columns, target.backend.dialect, self.condition) as frame:
            yield replace(frame, is_at_hand=is_at_hand)

    def to_arrow(self, *, stream: bool = False) -> pa.Table | pa.RecordBatchReader:
        from teal_dagster.backends.duckdb.python import to_arrow

        with self.session.export(self.relation, self.columns, "duckdb", self.condition) as frame:
            with to_arrow(frame) as reader:
                return ArrowRows(reader).to_arrow(stream=stream)


@dataclass(frozen=True)
class ArrowRows:
    reader: pa.RecordBatchReader

    def copy_to(self, target: Session, name: str) -> Relation:
        from teal_dagster.backends.duckdb.python import from_arrow

        with from_arrow(self.reader, target.backend.dialect) as frame:
            return target.load(name, frame)

    def to_arrow(self, *, stream: bool = False) -> pa.Table | pa.RecordBatchReader:
        """Return the rows in a form that outlasts their source."""
        from teal_dagster.backends.batches import spooled

        return spooled(self.reader) if stream else self.reader.read_all().replace_schema_metadata()
