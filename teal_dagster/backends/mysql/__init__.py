"""MySQL 8 and later, and MariaDB, on PyMySQL. A stage is a database."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teal_dagster.backends.base import Backend
from teal_dagster.backends.pool import Pool
from teal_dagster.backends.server import ServerConfig
from teal_dagster.project.connections import Connection

if TYPE_CHECKING:
    from teal_dagster.backends.mysql.link import Link
    from teal_dagster.backends.mysql.session import MySQLSession

_NAME_LENGTH = 64
_COMMITS = re.compile(
    r"(?:^|;|[%}]\})\s*(?:(?:create(?:\s+or\s+replace)?|drop)\s+(?!(?:or\s+replace\s+)?temporary\b)"
    r"|(?:alter|rename|truncate|grant|revoke|lock|analyze|optimize|repair|flush|call|execute)\b)",
    re.IGNORECASE,
)
_NOT_CODE = re.compile(r"'(?:[^'\\]|\\.)*'|--.*|/\*(?s:.*?)\*/|\{#(?s:.*?)#\}|#.*")


class MySQLConfig(ServerConfig):
    default_port = 3306
    stages_are_databases = True


class MySQL(Backend):
    Config = MySQLConfig
    dialect = "mysql"
    extra = ("mysql", "pymysql")
    name_quote = "`"
    default_schema = "default"
    transactional_ddl = False
    has_grants = True
    casts_to_any_type = False
    config: MySQLConfig

    def __init__(self, connection: Connection, root: Path) -> None:
        super().__init__(connection, root)
        self._pool: Pool[Link] = Pool(self)

    @classmethod
    def is_reserved(cls, word: str) -> bool:
        from sqlglot.dialects.mysql import MySQL as Dialect

        return word in Dialect.Generator.RESERVED_KEYWORDS or super().is_reserved(word)

    @classmethod
    def literal(cls, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    @classmethod
    def name_problem(cls, config: Any, stage: str, name: str) -> str | None:
        too_long = max(len(stage), len(name)) > _NAME_LENGTH
        return f"A name in MySQL has at most {_NAME_LENGTH} characters. Shorten it." if too_long else None

    @classmethod
    def can_roll_back(cls, script: str) -> bool:
        return not _COMMITS.search(_NOT_CODE.sub(" ", script))

    @contextmanager
    def connect(self, notify: Callable[[str], None], *, alone: bool) -> Iterator[MySQLSession]:
        from teal_dagster.backends.mysql.link import Link
        from teal_dagster.backends.mysql.session import MySQLSession

        with self._pool.lend(lambda: Link(self)) as link:
            yield MySQLSession(self, link, notify)

    def close(self) -> None:
        self._pool.close()
