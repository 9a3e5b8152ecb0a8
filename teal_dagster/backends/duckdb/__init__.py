"""DuckDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teal_dagster.backends.base import Backend
from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.project.connections import ConnectionConfig, Settings
from teal_dagster.project.paths import expanded
from teal_dagster.project.sections import Many
from teal_dagster.secrets import remember_if_secret

if TYPE_CHECKING:
    from teal_dagster.backends.duckdb.session import DuckDBSession
    from teal_dagster.backends.shared_file import SharedFile

_RESERVED = """
    anti asof at by columns describe generated glob lambda map pivot pivot_longer pivot_wider positional qualify semi
    show struct summarize try_cast tuple unpack unpivot
"""
_NOT_A_FILE = re.compile(r":memory:|[a-z]{2,}:")


class ExtraParameter(Settings):
    name: str
    value: str = ""
    value_env: str = ""


class DuckDBConfig(ConnectionConfig):
    path: str = ""
    path_env: str = ""
    extensions: Many[str] = ()
    extraParams: Many[ExtraParameter] = ()

    def required_keys(self) -> tuple[str, ...]:
        return ("path",)

    def address(self, root: Path) -> Hashable:
        return self.path_env, _located(self.path, root)

    def database_name(self) -> str:
        return Path(self.setting("path")).name.partition(".")[0]

    def location(self, root: Path) -> Path | str:
        return (path := self.setting("path")) and _located(path, root)

    def parameters(self) -> dict[str, str]:
        return {item.name: value for item in self.extraParams if (value := item.setting("value"))}

    def remember_secrets(self) -> None:
        for item in self.extraParams:
            remember_if_secret(f"{item.name}_{item.value_env}", item.setting("value"))


def _located(path: str, root: Path) -> Path | str:
    return path if _NOT_A_FILE.match(path) else (root / expanded(path)).resolve()


class DuckDB(EmbeddedBackend):
    Config = DuckDBConfig
    dialect = "duckdb"
    reserved_words = Backend.reserved_words | set(_RESERVED.split())
    default_schema = "main"
    locks_a_file = True
    config: DuckDBConfig

    @classmethod
    def name_problem(cls, config: DuckDBConfig, stage: str, name: str) -> str | None:
        if Path(config.path).name.partition(".")[0].lower() == stage.lower():
            return f"DuckDB cannot tell the stage '{stage}' from the file {config.path}. Rename the file."
        return None

    def find_file(self) -> SharedFile:
        from teal_dagster.backends.duckdb.file import DuckDBFile

        return DuckDBFile.at(_located(self.config.setting("path", required=True), self.root))

    @contextmanager
    def connect(self, notify: Callable[[str], None], *, alone: bool) -> Iterator[DuckDBSession]:
        from teal_dagster.backends.duckdb.session import DuckDBSession

        with self.file.use(self, notify, alone=alone) as handle, handle.cursor() as cursor:
            session = DuckDBSession(self, cursor)
            with self.opening():
                session.set_up()
            yield session
