"""ClickHouse on clickhouse-connect: a server by `host`, or embedded by `path`. A stage is a database."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teal_dagster.backends.base import Backend as Backend
from teal_dagster.backends.clickhouse.engines import engine_problem
from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.backends.pool import Pool
from teal_dagster.backends.server import ServerConfig
from teal_dagster.project.connections import Connection
from teal_dagster.project.model import Model
from teal_dagster.project.paths import expanded

if TYPE_CHECKING:
    from teal_dagster.backends.clickhouse.link import Link
    from teal_dagster.backends.clickhouse.session import ClickHouseSession
    from teal_dagster.backends.shared_file import SharedFile


class ClickHouseConfig(ServerConfig):
    default_port = 8123
    stages_are_databases = True

    path: str = ""
    path_env: str = ""

    @property
    def is_embedded(self) -> bool:
        return bool(self.path or self.path_env)

    def required_keys(self) -> tuple[str, ...]:
        return ("path",) if self.is_embedded else ("host",)

    def address(self, root: Path) -> Hashable:
        if self.is_embedded:
            return self.path_env, (root / expanded(self.path)).resolve()
        return super().address(root)

    def location(self, root: Path) -> Path | str:
        return (root / expanded(self.setting("path"))).resolve() if self.is_embedded else super().location(root)


class ClickHouse(EmbeddedBackend):
    Config = ClickHouseConfig
    dialect = "clickhouse"
    extra = ("clickhouse", "clickhouse_connect")
    default_schema = "default"
    transactional_ddl = False
    has_layouts = True
    config: ClickHouseConfig

    def __init__(self, connection: Connection, root: Path) -> None:
        super().__init__(connection, root)
        self.locks_a_file = self.config.is_embedded
        self._pool: Pool[Link] = Pool(self)

    @classmethod
    def quote(cls, name: str) -> str:
        return super().quote(name.replace("\\", "\\\\"))

    @classmethod
    def literal(cls, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    @classmethod
    def can_roll_back(cls, script: str) -> bool:
        return False

    @classmethod
    def unsupported(cls, model: Model) -> dict[str, str]:
        refused = {}
        if model.profile.strategy == "scd2":
            refused["strategy"] = "cannot be scd2 on ClickHouse, which cannot update rows by a join."
        if not all(index.unique for index in model.profile.indexes):
            refused["indexes"] = "must all be unique on ClickHouse: we check those, and it has no such index to make."
        if model.is_table and (problem := engine_problem(model.profile)):
            refused["engine"] = problem
        return refused

    def find_file(self) -> SharedFile:
        from teal_dagster.backends.clickhouse.link import EmbeddedEngine

        return EmbeddedEngine.at((self.root / expanded(self.config.setting("path", required=True))).resolve())

    @contextmanager
    def connect(self, notify: Callable[[str], None], *, alone: bool) -> Iterator[ClickHouseSession]:
        from teal_dagster.backends.clickhouse.link import Link
        from teal_dagster.backends.clickhouse.session import ClickHouseSession

        with ExitStack() as stack:
            if self.locks_a_file:
                stack.enter_context(self.file.use(self, notify, alone=False))
            yield ClickHouseSession(self, stack.enter_context(self._pool.lend(lambda: Link(self))), notify)
