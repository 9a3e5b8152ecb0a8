"""One PyMySQL connection."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pymysql

from teal_dagster.backends.database import Database
from teal_dagster.backends.statements import init_statements
from teal_dagster.errors import DatabaseError, TealError

# Strict, so that nothing is cut or rounded in silence. Templates escape text with backslashes.
_SETTINGS = (
    "SET sql_mode = CONCAT(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), ',STRICT_ALL_TABLES'),"
    " time_zone = '+00:00',"
    " default_storage_engine = InnoDB, net_write_timeout = 3600"
    # MariaDB would answer a subquery about 'a ' with what it found for 'a'.
    " /*M! , optimizer_switch = 'subquery_cache=off' */"
)
# The excerpt can cut a secret short, past masking.
_NEAR = re.compile(r"; check the manual .* at line (\d+)$", re.DOTALL)


class Link:
    def __init__(self, backend: Database) -> None:
        self.backend = backend
        self.connection = self._connect()

    def _connect(self) -> Any:
        config = self.backend.config
        try:
            connection: Any = pymysql.connect(
                host=config.setting("host", required=True),
                port=config.number("port", config.default_port),
                user=config.setting("user", required=True),
                password=config.setting("password").encode(),
                database=config.setting("database", required=True),
                charset="utf8mb4",
                autocommit=True,
                local_infile=True,
                **self._tls(),
            )
        except pymysql.Error as error:
            raise TealError(str(error.args[-1])) from None
        # With this on, a server may ask for any file of ours. So it is on only while we load one.
        connection._local_infile = False
        return connection

    def _tls(self) -> dict[str, Any]:
        config, root = self.backend.config, self.backend.root
        authority, certificate = config.file("db_root_cert", root), config.file("db_cert", root)
        mode = config.ssl_mode() or ("verify-ca" if authority else "require" if certificate else "prefer")
        if mode in ("disable", "allow", "prefer"):
            return {"ssl_disabled": mode == "disable"}
        context = ssl.create_default_context(cafile=authority or None)
        context.check_hostname = mode == "verify-full"
        if mode == "require" and not authority:
            context.verify_mode = ssl.CERT_NONE
        if certificate:
            context.load_cert_chain(certificate, config.file("db_key", root) or None)
        return {"ssl": context}

    def set_up(self) -> None:
        self.execute(_SETTINGS)
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        for statement in init_statements(self.backend):
            self.execute(statement.text)

    def reset(self) -> bool:
        # Closing is the one way that the driver has to end a session's temporary tables and settings.
        return False

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.connection.close()

    def cancel(self) -> None:
        with suppress(TealError, pymysql.Error, OSError), self._connect() as other:
            other.query(f"KILL QUERY {self.connection.thread_id()}")

    @contextmanager
    def running(self, sql: str, cursor_class: Any = None) -> Iterator[Any]:
        """Give a cursor that has run the statement."""
        try:
            cursor = self.connection.cursor(cursor_class)
            cursor.execute(sql)
            yield cursor
        except pymysql.Error as error:
            self.backend.raise_if_cancelled()
            message = str(error.args[-1]) or "The connection to the server was lost."
            line = _NEAR.search(message)
            raise DatabaseError(_NEAR.sub("", message), sql, int(line[1]) if line else 0) from None
        except (KeyboardInterrupt, SystemExit):
            self.cancel()
            raise

    def execute(self, sql: str) -> int:
        with self.running(sql) as cursor:
            return 0 if cursor.description else max(int(cursor.rowcount), 0)

    def load_file(self, sql: str) -> None:
        self.connection._local_infile = True
        try:
            self.execute(sql)
        finally:
            self.connection._local_infile = False
