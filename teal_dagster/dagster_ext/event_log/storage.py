"""Dagster's SQLite event log, with its connections kept open and its writes grouped."""

from __future__ import annotations

import os
import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster._serdes import ConfigurableClassData
from sqlalchemy.dialects import sqlite

from teal_dagster.dagster_ext.event_log.batching import INDEXED, INSERT_EVENT, BatchingEventLog, Entry

# Each run has a file of its own, and a web server reads many runs.
_OPEN_SHARDS = 8


class PooledEventLogStorage(BatchingEventLog, SqliteEventLogStorage):
    """Reads and writes the same files as Dagster's default event log."""

    insert = sqlite.insert

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self.start_batching()
        self._connections: OrderedDict[str, sqlalchemy.Connection] = OrderedDict()
        #: Those that are in their run's file, and have yet to reach the index that all runs share.
        self._unindexed: list[Entry] = []
        SqliteEventLogStorage.__init__(self, base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def flush(self) -> None:
        with self._lock:
            super().flush()
            if self._unindexed:
                with (connection := self._connection(INDEX_SHARD_NAME)).begin():
                    self.insert_and_index(connection, self._unindexed)
                self._unindexed = []

    def write_waiting(self) -> None:
        for run_id in dict.fromkeys(event.run_id for event, _ in self._waiting):
            entries = [entry for entry in self._waiting if entry[0].run_id == run_id]
            with (connection := self._connection(run_id)).begin():
                connection.execute(INSERT_EVENT, [row for _, row in entries])
            self._waiting = [entry for entry in self._waiting if entry[0].run_id != run_id]
            self._unindexed += [entry for entry in entries if entry[0].dagster_event_type in INDEXED]
            # The UI follows a run by changes to this file, which a write to SQLite's log leaves untouched.
            os.utime(self.path_for_shard(run_id))

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._lock:
            if not any(one.in_transaction() for one in self._connections.values()):
                self.flush()
            connection = self._connection(shard)
            with nullcontext() if connection.in_transaction() else connection.begin():
                yield connection

    def _connection(self, shard: str) -> sqlalchemy.Connection:
        if shard not in self._connections:
            if len(self._connections) >= _OPEN_SHARDS:
                self._connections.popitem(last=False)[1].close()
            engine = sqlalchemy.create_engine(
                "sqlite://", creator=lambda: self._open(shard), poolclass=sqlalchemy.NullPool
            )
            if not self._is_stamped(shard):
                self._initdb(engine, for_index_shard=shard == INDEX_SHARD_NAME)
            self._connections[shard] = engine.connect()
        self._connections.move_to_end(shard)
        return self._connections[shard]

    def _is_stamped(self, shard: str) -> bool:
        """Dagster would read all its migration scripts to tell."""
        with closing(self._open(shard)) as connection, suppress(sqlite3.OperationalError):
            return bool(connection.execute("SELECT 1 FROM alembic_version").fetchall())
        return False

    def _open(self, shard: str) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path_for_shard(shard), SQLITE_BUSY_TIMEOUT_SECONDS, check_same_thread=False)
        # With a write-ahead log this still survives a crash of the process.
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def wipe(self) -> None:
        self._close_connections()
        super().wipe()

    def dispose(self) -> None:
        super().dispose()
        self._close_connections()

    def _close_connections(self) -> None:
        with self._lock:
            self.stop_timer()
            self.flush()
            while self._connections:
                self._connections.popitem()[1].close()
