"""config.yaml: the connections, and what the loader needs to know of their types."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import NonNegativeInt

from teal_dagster.errors import Place, TealError, did_you_mean
from teal_dagster.project.findings import Findings
from teal_dagster.project.sections import AnyCase, Many, Section
from teal_dagster.project.yaml_text import Block
from teal_dagster.secrets import remember

#: The DuckDB in memory on which a pipeline runs when it reads no DuckDB model.
FILES_CONNECTION = "_pipelines"
ENTRY_POINT_GROUP = "teal_dagster.backends"


class Settings(Section):
    """A section in which a scalar key `x` has a twin `x_env` that names a variable."""

    def variable(self, key: str) -> str:
        return os.environ.get(getattr(self, f"{key}_env"), "")

    def setting(self, key: str, *, required: bool = False) -> str:
        """Read a key at run time: the variable that its twin names wins when it is set."""
        value = self.variable(key) or str(getattr(self, key) or "")
        if required and not value:
            variable = getattr(self, f"{key}_env")
            raise TealError(f"the variable {variable} is not set, and '{key}' has no value in {self.at().file}")
        return value

    def number(self, key: str, default: int) -> int:
        text = self.setting(key).strip() or "0"
        if not text.isdecimal():
            raise TealError(f"the variable {getattr(self, f'{key}_env')} must hold a whole number for '{key}'")
        return int(text) or default


class ConnectionConfig(Settings):
    """The `config` of a connection."""

    #: Whether a stage is a database of the server, and not a schema.
    stages_are_databases: ClassVar[bool] = False

    init_sql: Many[str] = ()

    def required_keys(self) -> tuple[str, ...]:
        return ()

    def address(self, root: Path) -> Hashable:
        """Return a value that is equal for two connections to one database. Reads no variable."""
        return id(self)

    def database_name(self) -> str:
        """Return the name by which SQL knows the connection's database."""
        return self.setting("database") if "database" in type(self).model_fields else ""

    def location(self, root: Path) -> Path | str:
        """Say where the database is, with its variables read: its file, or else its address, or "" if that is unset."""
        keys = [key for key in ("host", "port", "database", "path") if f"{key}_env" in type(self).model_fields]
        return " ".join(map(self.setting, keys)).strip()

    def remember_secrets(self) -> None:
        """Pass each secret of this connection to `secrets.remember`."""
        if "password" in type(self).model_fields:
            remember(self.setting("password"))


class ConnectionType(Protocol):
    """The side of a Backend class that loading sees."""

    Config: ClassVar[type[ConnectionConfig]]
    dialect: ClassVar[str]
    default_schema: ClassVar[str]
    has_layouts: ClassVar[bool]
    has_grants: ClassVar[bool]
    transactional_ddl: ClassVar[bool]

    @classmethod
    def unsupported(cls, model: Any) -> dict[str, str]: ...

    @classmethod
    def can_roll_back(cls, script: str) -> bool: ...

    @classmethod
    def stored_name(cls, name: str) -> str: ...

    @classmethod
    def index_name(cls, name: str) -> str: ...

    @classmethod
    def name_problem(cls, config: Any, stage: str, name: str) -> str | None: ...


@dataclass(frozen=True)
class Connection:
    name: str
    type_name: str
    backend: type[ConnectionType]
    config: ConnectionConfig
    address: Hashable
    place: Place


class _Entry(Section):
    name: str
    type: AnyCase[str]
    config: Any = None


class ConfigFile(Settings):
    version: str = ""
    module: str = ""
    cores: NonNegativeInt = 0
    frames_path: str = ""
    frames_path_env: str = ""
    connections: Many[_Entry]


def read_connections(config: ConfigFile, root: Path, findings: Findings) -> dict[str, Connection]:
    connections: dict[str, Connection] = {}
    seen: dict[str, Place] = {}
    for entry in config.connections:
        if entry.name in seen:
            findings.error(entry.at("name"), f"The connection '{entry.name}' is also defined at {seen[entry.name]}.")
        seen[entry.name] = entry.at("name")
        if connection := _read_connection(entry, root, findings):
            connections[entry.name] = connection
    return connections


def in_memory(name: str, root: Path) -> Connection:
    config = Block(Place(name))
    config["path"], config.places["path"] = f":memory:{name}", config.place
    connection = _read_connection(
        _Entry(name=name, type="duckdb", config=config, places={"": config.place}), root, Findings()
    )
    assert connection
    return connection


def _read_connection(entry: _Entry, root: Path, findings: Findings) -> Connection | None:
    known = _backends()
    if entry.type not in known.names:
        choices = f"Known types: {', '.join(sorted(known.names))}.{did_you_mean(entry.type, known.names)}"
        findings.error(entry.at("type"), f"Unknown connection type '{entry.type}'. {choices}")
        return None
    backend: type[ConnectionType] = known[entry.type].load()
    block = entry.config or Block(entry.at())
    if not isinstance(block, Block):
        findings.error(entry.at("config"), "'config' must be 'key: value' lines.")
        return None
    config = backend.Config.read(block, findings)
    if config is None:
        return None
    for key in config.required_keys():
        if not getattr(config, key) and not getattr(config, f"{key}_env"):
            findings.error(entry.at("config"), f"The connection '{entry.name}' needs '{key}' or '{key}_env'.")
    return Connection(entry.name, entry.type, backend, config, (entry.type, config.address(root)), entry.at())


def config_classes() -> dict[str, type[ConnectionConfig]]:
    """Return the class of `config` for each type of connection."""
    return {name: _backends()[name].load().Config for name in sorted(_backends().names)}


@cache
def _backends() -> EntryPoints:
    return entry_points(group=ENTRY_POINT_GROUP)
