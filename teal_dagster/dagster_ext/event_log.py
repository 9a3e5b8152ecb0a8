"""Dagster's SQLite event log, without a new engine for each event."""

from __future__ import annotations

import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster._serdes import ConfigurableClassData

# Each run has a file of its own, and a web server reads many runs.
_OPEN_SHARDS = 8


class PooledEventLogStorage(SqliteEventLogStorage):
    """Reads and writes the same files as Dagster's default event log, and keeps its connections open."""

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._connections: OrderedDict[str, sqlalchemy.Connection] = OrderedDict()
        self._tables: set[str] = set()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            connection = self._connection(shard)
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
        with self._db_lock:
            while self._connections:
                self._connections.popitem()[1].close()
