"""Tells whether others wrote to a table while we worked on its clone. ClickHouse has no lock to keep them out."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass

from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.project.resolver import Relation

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Snapshot:
    #: The table's UUID, which stays with it through a swap.
    table: str | None
    #: For each partition, the number of its last insert or mutation. A merge of parts leaves that alone.
    writes: dict[str, int]

    @classmethod
    def of(cls, session: ClickHouseBaseSession, table: Relation) -> Snapshot:
        writes = session.rows(
            "SELECT partition_id, max(greatest(max_block_number, data_version)) FROM system.parts WHERE active "
            f"AND database = {session.literal(table.schema or '')} AND table = {session.literal(table.name)} GROUP BY 1"
        )
        return cls(session.fact(table, "toString(uuid)"), dict(writes))

    def is_behind(self, later: Snapshot) -> bool:
        """Tell whether the same table has been written to since."""
        return self.table == later.table and any(
            last > self.writes.get(partition, -1) for partition, last in later.writes.items()
        )

    def save(self, session: ClickHouseBaseSession, view: Relation) -> None:
        session.execute(
            f"CREATE VIEW {session.sql(view)} AS SELECT {session.literal(json.dumps(asdict(self)))} AS json"
        )

    @classmethod
    def saved(cls, session: ClickHouseBaseSession, view: Relation) -> Snapshot | None:
        return cls(**json.loads(session.value(f"SELECT * FROM {session.sql(view)}"))) if session.kind(view) else None


def running_inserts(session: ClickHouseBaseSession, table: Relation) -> set[str]:
    schema, name = (f'["`]?{re.escape(part or "")}["`]?' for part in (table.schema, table.name))
    qualified, bare = (
        session.literal(rf"(?i:insert\s+into\s+(table\s+)?){spelled}([\s(]|$)")
        for spelled in (rf"{schema}\.{name}", name)
    )
    found = session.rows(
        f"SELECT query_id FROM system.processes WHERE query_kind = 'Insert' AND (match(query, {qualified}) "
        f"OR (current_database = {session.literal(table.schema or '')} AND match(query, {bare})))"
    )
    return {query_id for (query_id,) in found}


def wait_for_inserts(session: ClickHouseBaseSession, table: Relation) -> None:
    """An insert that began before a swap goes on writing to the old table."""
    waiting = running_inserts(session, table)
    if waiting:
        session.notify(f"Waiting for others to finish inserting into {table}")
    while waiting:
        session.backend.cancelled.wait(_POLL_SECONDS)
        waiting &= running_inserts(session, table)
