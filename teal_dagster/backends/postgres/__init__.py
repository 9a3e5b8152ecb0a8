"""PostgreSQL, on ADBC."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teal_dagster.backends.base import Backend
from teal_dagster.backends.pool import Pool
from teal_dagster.backends.postgres.names import cut, folded, with_digest
from teal_dagster.backends.server import ServerConfig
from teal_dagster.project.connections import Connection

if TYPE_CHECKING:
    from teal_dagster.backends.postgres.link import Link
    from teal_dagster.backends.postgres.session import PostgresSession

_RESERVED = """
    current_catalog current_date current_role current_schema current_time current_timestamp current_user grant
    localtime localtimestamp session_user system_user user
"""


class PostgresConfig(ServerConfig):
    default_port = 5432


class Postgres(Backend):
    Config = PostgresConfig
    dialect = "postgres"
    has_grants = True
    reserved_words = Backend.reserved_words | set(_RESERVED.split())
    config: PostgresConfig

    def __init__(self, connection: Connection, root: Path) -> None:
        super().__init__(connection, root)
        self._pool: Pool[Link] = Pool(self)

    @classmethod
    def stored_name(cls, name: str) -> str:
        return cut(folded(name))

    @classmethod
    def index_name(cls, name: str) -> str:
        return folded(name) if cut(name) == name else with_digest(folded(name))

    @classmethod
    def literal(cls, text: str) -> str:
        # This form means the same whatever standard_conforming_strings says.
        return "E" + super().literal(text.replace("\\", "\\\\"))

    @contextmanager
    def connect(self, notify: Callable[[str], None], *, alone: bool) -> Iterator[PostgresSession]:
        from teal_dagster.backends.postgres.link import Link
        from teal_dagster.backends.postgres.session import PostgresSession

        with self._pool.lend(lambda: Link(self)) as link:
            yield PostgresSession(self, link, notify)

    def close(self) -> None:
        self._pool.close()
