"""Groups an event log's writes, whichever database holds it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, ClassVar

import dagster as dg
import sqlalchemy
from dagster._core.events import ASSET_CHECK_EVENTS, ASSET_EVENTS, EVENT_TYPE_TO_PIPELINE_RUN_STATUS
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as Checks
from dagster._core.storage.event_log.schema import AssetKeyTable as Assets
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as Events
from sqlalchemy import bindparam

#: An event, and its row in the table of events.
Entry = tuple[dg.EventLogEntry, dict[str, Any]]
_FLUSH_SECONDS = 0.2
_Type = dg.DagsterEventType
INDEXED = {*ASSET_EVENTS, *ASSET_CHECK_EVENTS, *EVENT_TYPE_TO_PIPELINE_RUN_STATUS}
INSERT_EVENT = Events.insert()
_INSERT_CHECK = Checks.insert()
_UPDATE_CHECK = Checks.update().where(
    Checks.c.asset_key == bindparam("key"),
    Checks.c.check_name == bindparam("name"),
    Checks.c.run_id == bindparam("run"),
    Checks.c.partition.is_(None),
)


class BatchingEventLog(SqlEventLogStorage):
    """An event waits to be written until the log is read, a run's status changes, or a fifth of a second has passed."""

    #: The dialect's INSERT, which can update on a conflict.
    insert: ClassVar[Callable[..., Any]]

    def start_batching(self) -> None:
        self._lock = threading.RLock()
        self._waiting: list[Entry] = []
        self._timer: threading.Timer | None = None
        self._tables: set[str] = set()
        self._upserts: dict[tuple[str, ...], Any] = {}
        #: For runs under way in this process, each asset's latest materialization, or None while that waits.
        self._built: dict[str, dict[dg.AssetKey, dg.EventLogRecord | None]] = {}

    def write_waiting(self) -> None:
        """Write and remove the entries in `_waiting`. Called under the lock."""
        raise NotImplementedError

    def store_event(self, event: dg.EventLogEntry) -> None:
        kind, entry = event.dagster_event_type, (event, self._event_to_row(event))
        with self._lock:
            self._waiting.append(entry)
            if kind is _Type.ASSET_MATERIALIZATION and event.run_id:
                self._built.setdefault(event.run_id, {})[event.get_dagster_event().asset_key] = None  # type: ignore[index]
            if kind in EVENT_TYPE_TO_PIPELINE_RUN_STATUS or not event.run_id:
                self.flush()
                self._built.pop(event.run_id, None)
            elif self._timer is None:
                # Not a daemon, so that the process cannot end before it.
                self._timer = threading.Timer(_FLUSH_SECONDS, self._flush_on_time)
                self._timer.daemon = False
                self._timer.start()

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        for event in events:
            self.store_event(event)

    def _flush_on_time(self) -> None:
        # The events go on waiting, and the next write meets the error on a thread that can report it.
        with self._lock, suppress(sqlalchemy.exc.OperationalError, OSError):
            self._timer = None
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._waiting:
                self.write_waiting()

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def built_in(self, run_id: str, keys: Iterable[dg.AssetKey]) -> dict[dg.AssetKey, dg.EventLogRecord]:
        """Return the materializations that this process has stored for a run, with no query."""
        with self._lock:
            built = self._built.get(run_id, {})
            known = [key for key in keys if key in built]
            if not all(map(built.get, known)):
                self.flush()
            return {key: record for key in known if (record := built[key])}

    def insert_and_index(self, connection: sqlalchemy.Connection, entries: Sequence[Entry]) -> None:
        """Write what Dagster's own storage would, in a few statements that are compiled once."""
        returning = INSERT_EVENT.returning(Events.c.id, sort_by_parameter_order=True)
        ids = connection.execute(returning, [row for _, row in entries]).scalars().all()
        stored = [(event, row, event_id) for (event, row), event_id in zip(entries, ids, strict=True)]
        for event, row, event_id in (one for one in stored if one[0].dagster_event_type in ASSET_CHECK_EVENTS):
            if not self._index_plain_check(connection, event, row, event_id):
                self.store_asset_check_event(event, event_id)
        if assets := [one for one in stored if one[0].dagster_event_type in ASSET_EVENTS and one[1]["asset_key"]]:
            self._store_asset_event_tags(connection, [one[0] for one in assets], [one[2] for one in assets])
            has_times = self._has_asset_key_index_cols_on_connection(connection)
            rows = [self._asset_row(*one, has_times) for one in assets]
            for columns, alike in groupby(rows, tuple):
                connection.execute(self._upsert(columns), list(alike))

    def _asset_row(
        self, event: dg.EventLogEntry, row: dict[str, Any], event_id: int, has_times: bool
    ) -> dict[str, Any]:
        details = event.get_dagster_event()
        if not (details.is_step_materialization and has_times and details.asset_key):
            return {"asset_key": row["asset_key"], **self._get_asset_entry_values(event, event_id, has_times)}
        if event.run_id in self._built:
            self._built[event.run_id][details.asset_key] = dg.EventLogRecord(event_id, event)
        return {
            "asset_key": row["asset_key"],
            # The event is serialized already, which is most of what storing it costs.
            "last_materialization": (
                f'{{"__class__": "EventLogRecord", "event_log_entry": {row["event"]}, "storage_id": {event_id}}}'
            ),
            "last_run_id": event.run_id,
            "last_materialization_timestamp": datetime.fromtimestamp(event.timestamp, UTC),
        }

    def _upsert(self, columns: tuple[str, ...]) -> Any:
        if columns not in self._upserts:
            statement = type(self).insert(Assets)
            changes = {name: statement.excluded[name] for name in columns}
            self._upserts[columns] = statement.on_conflict_do_update(index_elements=[Assets.c.asset_key], set_=changes)
        return self._upserts[columns]

    def _index_plain_check(
        self, connection: sqlalchemy.Connection, event: dg.EventLogEntry, row: dict[str, Any], event_id: int
    ) -> bool:
        """Return False for a check that has partitions or was not planned."""
        data: Any = event.get_dagster_event().event_specific_data
        key, kind = data.asset_key.to_string(), event.dagster_event_type
        values = {
            "evaluation_event": row["event"],
            "evaluation_event_timestamp": row["timestamp"],
            "evaluation_event_storage_id": event_id,
        }
        if kind is _Type.ASSET_CHECK_EVALUATION_PLANNED and not data.partitions_subset and self.supports_asset_checks:
            names = {"asset_key": key, "check_name": data.check_name, "run_id": event.run_id}
            return bool(connection.execute(_INSERT_CHECK, {**values, **names, "execution_status": "PLANNED"}))
        if kind is not _Type.ASSET_CHECK_EVALUATION or data.partition or not self.supports_asset_checks:
            return False
        values["execution_status"] = "SUCCEEDED" if data.passed else "FAILED"
        target = data.target_materialization_data
        values["materialization_event_storage_id"] = target and target.storage_id
        return bool(event.run_id) and bool(
            connection.execute(
                _UPDATE_CHECK, {**values, "key": key, "name": data.check_name, "run": event.run_id}
            ).rowcount
        )

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):  # type: ignore[safe-super]
            self._tables.add(table_name)
        return table_name in self._tables
