"""Dagster's SQLite event log, with its connections kept open and its writes grouped."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import dagster as dg
import sqlalchemy
from dagster._core.events import ASSET_CHECK_EVENTS, ASSET_EVENTS, EVENT_TYPE_TO_PIPELINE_RUN_STATUS
from dagster._core.storage.event_log.base import AssetRecord
from dagster._core.storage.event_log.schema import AssetKeyTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster._serdes import ConfigurableClassData

# Each run has a file of its own, and a web server reads many runs.
_OPEN_SHARDS = 8
_REMEMBERED_ASSETS = 5000
_FLUSH_SECONDS = 0.2
_INDEXED = {*ASSET_EVENTS, *ASSET_CHECK_EVENTS, *EVENT_TYPE_TO_PIPELINE_RUN_STATUS}
_INSERT_EVENT = SqlEventLogStorageTable.insert()
_INSERT_ASSET = AssetKeyTable.insert()
_UPDATE_ASSET = AssetKeyTable.update().where(AssetKeyTable.c.asset_key == sqlalchemy.bindparam("key"))
_SELECT_ASSET = sqlalchemy.select(AssetKeyTable).where(AssetKeyTable.c.asset_key == sqlalchemy.bindparam("key"))


class PooledEventLogStorage(SqliteEventLogStorage):
    """Reads and writes the same files as Dagster's default event log.

    An event waits to be written until its file is read, a run's status changes, or a fifth of a second has passed.
    """

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._lock = threading.RLock()
        self._connections: OrderedDict[str, sqlalchemy.Connection] = OrderedDict()
        self._waiting: defaultdict[str, list[tuple[dg.EventLogEntry, dict[str, Any]]]] = defaultdict(list)
        self._timer: threading.Timer | None = None
        self._tables: set[str] = set()
        #: By the text that is stored for them, to spare parsing what this process has just written.
        self._materializations: dict[str, dg.EventLogRecord] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def store_event(self, event: dg.EventLogEntry) -> None:
        kind, entry = event.dagster_event_type, (event, self._event_to_row(event))
        with self._lock:
            self._waiting[event.run_id].append(entry)
            if kind in _INDEXED:
                self._waiting[INDEX_SHARD_NAME].append(entry)
            if kind in EVENT_TYPE_TO_PIPELINE_RUN_STATUS or not event.run_id:
                self._flush()
            elif self._timer is None:
                # Not a daemon, so that the process cannot end before it.
                self._timer = threading.Timer(_FLUSH_SECONDS, self._flush_on_time)
                self._timer.daemon = False
                self._timer.start()

    def _flush_on_time(self) -> None:
        # The events go on waiting, and the next write meets the error on a thread that can report it.
        with suppress(sqlalchemy.exc.OperationalError, OSError):
            self._flush()

    def _flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            for shard in list(self._waiting):
                self._write_waiting(shard)

    def _write_waiting(self, shard: str) -> None:
        if shard not in self._waiting:
            return
        connection = self._connection(shard)
        with connection.begin():
            if shard != INDEX_SHARD_NAME:
                connection.execute(_INSERT_EVENT, [row for _, row in self._waiting[shard]])
            else:
                for event, row in self._waiting[shard]:
                    self._index(connection, event, connection.execute(_INSERT_EVENT, row).lastrowid)
        del self._waiting[shard]
        # The UI follows a run by changes to this file, which a write to SQLite's log leaves untouched.
        os.utime(self.path_for_shard(shard))

    def _index(self, connection: sqlalchemy.Connection, event: dg.EventLogEntry, event_id: int) -> None:
        details = event.get_dagster_event()
        if details.event_type in ASSET_CHECK_EVENTS:
            self.store_asset_check_event(event, event_id)
        if details.event_type not in ASSET_EVENTS or not details.asset_key:
            return
        self._store_asset_event_tags(connection, [event], [event_id])
        key = details.asset_key.to_string()
        values = self._get_asset_entry_values(event, event_id, self._has_asset_key_index_cols_on_connection(connection))
        if values and not connection.execute(_UPDATE_ASSET, {"key": key, **values}).rowcount:
            connection.execute(_INSERT_ASSET, {"asset_key": key, **values})
        if text := values.get("last_materialization"):
            if len(self._materializations) >= _REMEMBERED_ASSETS:
                self._materializations.clear()
            self._materializations[text] = dg.EventLogRecord(event_id, event)

    def get_asset_records(self, asset_keys: Sequence[dg.AssetKey] | None = None) -> Sequence[AssetRecord]:
        """Each step asks this of its upstreams, which as a rule this process has just built."""
        keys = sorted({key.to_string() for key in asset_keys or ()})
        if not keys or not self._materializations:
            return super().get_asset_records(asset_keys)
        with self.index_connection() as connection:
            rows: list[Any] = [
                row for key in keys for row in connection.execute(_SELECT_ASSET, {"key": key}).mappings()
            ]
            known = [self._materializations.get(row["last_materialization"]) for row in rows]
        if not all(known) or any(row["wipe_timestamp"] for row in rows):
            return super().get_asset_records(asset_keys)
        return [
            self._construct_asset_record_from_row(row, record, True) for row, record in zip(rows, known, strict=True)
        ]

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._lock:
            connection = self._connection(shard)
            if connection.in_transaction():
                yield connection
                return
            self._write_waiting(shard)
            with connection.begin():
                yield connection

    def _connection(self, shard: str) -> sqlalchemy.Connection:
        if shard not in self._connections:
            if len(self._connections) >= _OPEN_SHARDS:
                self._connections.popitem(last=False)[1].close()
            engine = sqlalchemy.create_engine(
                "sqlite://", creator=lambda: self._open(shard), poolclass=sqlalchemy.NullPool
            )
            if shard not in self._initialized_dbs:
                self._initdb(engine, for_index_shard=shard == INDEX_SHARD_NAME)
                self._initialized_dbs.add(shard)
            self._connections[shard] = engine.connect()
        self._connections.move_to_end(shard)
        return self._connections[shard]

    def _open(self, shard: str) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path_for_shard(shard), SQLITE_BUSY_TIMEOUT_SECONDS, check_same_thread=False)
        # With a write-ahead log this still survives a crash of the process.
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def wipe(self) -> None:
        self._close_connections()
        super().wipe()

    def dispose(self) -> None:
        super().dispose()
        self._close_connections()

    def _close_connections(self) -> None:
        with self._lock:
            self._flush()
            while self._connections:
                self._connections.popitem()[1].close()


@contextmanager
def pooled(instance: dg.DagsterInstance) -> Iterator[None]:
    """While the block runs, write an instance's default event log through the pooled class. The files are the same."""
    stock = instance.event_log_storage
    if type(stock) is not SqliteEventLogStorage:
        yield
        return
    storage = PooledEventLogStorage(stock._base_dir)
    storage.register_instance(instance)
    instance._event_storage = storage
    try:
        yield
    finally:
        instance._event_storage = stock
        storage.dispose()
