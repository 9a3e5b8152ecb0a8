"""The config of a database that is reached over the network."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar

from pydantic import Field, NonNegativeInt

from teal_dagster.errors import TealError
from teal_dagster.project.connections import ConnectionConfig
from teal_dagster.project.paths import expanded
from teal_dagster.project.sections import AnyCase

DEFAULT_POOL_SIZE = 4
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")


class ServerConfig(ConnectionConfig):
    default_port: ClassVar[int]

    host: str = ""
    host_env: str = ""
    port: int = Field(default=0, ge=0, le=65535)
    port_env: str = ""
    database: str = ""
    database_env: str = ""
    user: str = ""
    user_env: str = ""
    password: str = Field(default="", repr=False)
    password_env: str = ""
    db_root_cert: str = ""
    db_root_cert_env: str = ""
    db_cert: str = ""
    db_cert_env: str = ""
    db_key: str = ""
    db_key_env: str = ""
    db_sslmode: AnyCase[str] = ""
    db_sslmode_env: str = ""
    # Teal's spelling.
    db_sslnmode: AnyCase[str] = ""
    db_sslnmode_env: str = ""
    pool_max_conns: NonNegativeInt = 0
    pool_max_conns_env: str = ""

    def required_keys(self) -> tuple[str, ...]:
        return ("host", "database", "user")

    def address(self, root: Path) -> Hashable:
        server = self.host, self.host_env, self.port or self.default_port, self.port_env
        return server if self.stages_are_databases else (*server, self.database, self.database_env)

    def location(self, root: Path) -> Path | str:
        host, database = self.setting("host"), "" if self.stages_are_databases else self.setting("database")
        return host and f"{host}:{self.setting('port') or self.default_port}/{database}"

    def ssl_mode(self) -> str:
        """A variable wins over a value, under either spelling."""
        spellings = ("db_sslmode", "db_sslnmode")
        mode = next(filter(None, map(self.variable, spellings)), self.db_sslmode or self.db_sslnmode).lower()
        if mode and mode not in _SSL_MODES:
            raise TealError(f"'db_sslmode' must be one of {', '.join(_SSL_MODES)}")
        return mode

    def file(self, key: str, root: Path) -> str:
        return (path := self.setting(key)) and str(root / expanded(path))
