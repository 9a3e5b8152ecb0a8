"""One ADBC connection. Transactions are plain SQL: the driver's own commit after an error rolls back in silence."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa

from teal_dagster.backends.database import Database
from teal_dagster.backends.session import database_error
from teal_dagster.backends.statements import init_statements
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.resolver import Relation

T = TypeVar("T")
_BATCH_BYTES = 4 << 20
# Templates escape text for the first. Without the second, a dead client's locks last until its statement ends.
_SETTINGS = """
    SET standard_conforming_strings = on;
    DO $$ BEGIN SET client_connection_check_interval = 1000; EXCEPTION WHEN OTHERS THEN NULL; END $$
"""
_DRIVERS_WORDS = re.compile(
    r"\A.*?(ERROR|FATAL):  |\A(\w+: )?\[libpq\] |\s*Query was:.*|\s*\. SQLSTATE: \w+.*", re.DOTALL
)
_LOST = re.compile(
    r"SSL error: unexpected eof|SSL SYSCALL error|closed (the connection )?unexpectedly|no connection to the server"
)


class LockTimeout(DatabaseError):
    pass


class PermissionDenied(DatabaseError):
    pass


_ERRORS_BY_SQLSTATE: dict[str, type[DatabaseError]] = {"55P03": LockTimeout, "42501": PermissionDenied}


class Link:
    def __init__(self, backend: Database) -> None:
        self.backend = backend
        self.reusable = True
        try:
            self.database = adbc_driver_postgresql.connect(_conninfo(backend))
            self.connection = adbc.AdbcConnection(self.database)
        except adbc.Error as error:
            raise TealError(str(error).rpartition("Failed to connect: ")[2]) from None

    def set_up(self) -> None:
        self.execute(_SETTINGS)
        for statement in init_statements(self.backend):
            self.execute(statement.text)

    def reset(self) -> bool:
        # After a cancel the request may still be on its way, and would hit the next statement.
        with suppress(DatabaseError):
            if self.reusable:
                self.execute("DISCARD ALL")
                return True
        return False

    def close(self) -> None:
        with suppress(adbc.Error, RuntimeError):
            self.connection.close()
            self.database.close()

    def cancel(self) -> None:
        self.reusable = False
        with suppress(adbc.Error):
            self.connection.cancel()

    def execute(self, sql: str) -> int:
        with self._statement(sql) as statement:
            return max(self._call(statement.execute_update, sql), 0)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.stream(query, copy=False) as (_, batches):
            return [row for batch in batches for row in zip(*(column.to_pylist() for column in batch), strict=True)]

    @contextmanager
    def stream(self, query: str, *, copy: bool = True) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        options = {"adbc.postgresql.use_copy": str(copy).lower(), "adbc.postgresql.batch_size_hint_bytes": _BATCH_BYTES}
        with self._statement(query, **options) as statement:
            handle, _ = self._call(statement.execute_query, query)
            with pa.RecordBatchReader._import_from_c(handle.address) as reader:
                batches = iter(lambda: self._call(lambda: next(reader, None), query), None)
                try:
                    yield reader.schema, batches
                except BaseException:
                    # Or the server would send all the rest before the connection is of use again.
                    if copy:
                        self.cancel()
                    raise

    def ingest(self, table: Relation, reader: pa.RecordBatchReader) -> int:
        """Append by COPY. The driver sends the bytes as they are, so the types must agree."""
        place = {"target_db_schema": table.schema} if table.schema else {"temporary": "true"}
        options = {"target_table": table.name, "mode": "adbc.ingest.mode.append", **place}
        with self._statement("", **{f"adbc.ingest.{key}": value for key, value in options.items()}) as statement:
            statement.bind_stream(reader)
            return int(self._call(statement.execute_update, ""))

    @contextmanager
    def _statement(self, sql: str, **options: Any) -> Iterator[adbc.AdbcStatement]:
        with adbc.AdbcStatement(self.connection) as statement:
            statement.set_options(**options)
            if sql:
                statement.set_sql_query(sql)
            yield statement

    def _call(self, call: Callable[[], T], sql: str) -> T:
        try:
            if threading.current_thread() is not threading.main_thread():
                return call()
            # A signal's handler cannot run while the main thread is in the driver.
            with ThreadPoolExecutor(1) as helper:
                future = helper.submit(call)
                try:
                    return future.result()
                finally:
                    if not future.done():
                        self.cancel()
        except (adbc.Error, OSError, pa.ArrowException) as error:
            self.backend.raise_if_cancelled()
            # The driver quotes the whole statement before the server's words.
            message = _DRIVERS_WORDS.sub("", str(error).replace(f"query '{sql}'", "the query"))
            if _LOST.search(message):
                message = f"The connection to PostgreSQL was lost, as when the server restarts. {message}"
            plain = database_error(message, sql)
            error_class = _ERRORS_BY_SQLSTATE.get(getattr(error, "sqlstate", ""), DatabaseError)
            raise error_class(str(plain), sql, plain.line) from None


def _conninfo(backend: Database) -> str:
    config = backend.config
    settings = {
        "host": config.setting("host", required=True),
        "port": str(config.number("port", config.default_port)),
        "dbname": config.setting("database", required=True),
        "user": config.setting("user", required=True),
        "password": config.setting("password"),
        "sslmode": config.ssl_mode(),
        "sslrootcert": config.file("db_root_cert", backend.root),
        "sslcert": config.file("db_cert", backend.root),
        "sslkey": config.file("db_key", backend.root),
        "client_encoding": "UTF8",
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
        "fallback_application_name": "teal-dagster",
    }
    escaped = {key: re.sub(r"['\\]", r"\\\g<0>", value) for key, value in settings.items() if value}
    return " ".join(f"{key}='{value}'" for key, value in escaped.items())
