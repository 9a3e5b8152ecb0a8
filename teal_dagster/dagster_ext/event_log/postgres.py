"""dagster-postgres's event log, with one connection kept open and its writes grouped."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from dagster_postgres import PostgresEventLogStorage
from dagster_postgres.utils import create_pg_connection, create_pg_engine
from sqlalchemy.dialects import postgresql

from teal_dagster.dagster_ext.event_log.batching import BatchingEventLog


class PooledPostgresEventLog(BatchingEventLog, PostgresEventLogStorage):
    insert = postgresql.insert

    def __init__(self, stock: PostgresEventLogStorage) -> None:
        self.start_batching()
        self._writing: sqlalchemy.Connection | None = None
        PostgresEventLogStorage.__init__(self, stock.postgres_url, False, stock.inst_data, stock._token_provider)
        # A step may run for longer than the server keeps an idle connection.
        self._engine = create_pg_engine(
            self.postgres_url, stock._token_provider, isolation_level="AUTOCOMMIT", pool_size=1, pool_pre_ping=True
        )

    def write_waiting(self) -> None:
        with create_pg_connection(self._engine) as connection:
            self._writing = connection.execution_options(isolation_level="READ COMMITTED")
            try:
                with connection.begin():
                    self.insert_and_index(connection, self._waiting)
            finally:
                self._writing = None
        self._waiting = []

    @contextmanager
    def _connect(self) -> Iterator[sqlalchemy.Connection]:
        with self._lock:
            if self._writing:
                yield self._writing
                return
            self.flush()
        with create_pg_connection(self._engine) as connection:
            yield connection

    def dispose(self) -> None:
        with self._lock:
            self.stop_timer()
            self.flush()
        super().dispose()
        self._engine.dispose()
