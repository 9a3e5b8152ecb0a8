"""How long each database takes by its own means to write a table to a file, and to load that file."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from benchmarks import BenchmarkError
from benchmarks.database import DuckDB, support_module
from benchmarks.process import execute
from benchmarks.timing import timed


@dataclass(frozen=True)
class MySQL:
    address: dict[str, object]
    folder: Path

    name: ClassVar[str] = "MariaDB"
    type_name: ClassVar[str] = "mysql"
    target: ClassVar[int] = 3

    def config(self) -> dict[str, object]:
        return self.address

    def drop(self, table: str) -> None:
        self._client(f"drop table if exists {table}")

    def dump(self, table: str) -> float:
        return self._client(f"select * from {table}", into="rows.tsv")

    def load(self, table: str) -> float:
        # The client prints NULL as a word, and LOAD DATA reads it so only with ENCLOSED BY.
        self._client(f"drop table if exists {table}_copy; create table {table}_copy like {table}")
        return self._client(f"load data local infile 'rows.tsv' into table {table}_copy fields enclosed by '\"'")

    def _client(self, sql: str, into: str = "output") -> float:
        login = [f"--{key}={value}" for key, value in self.address.items()]
        client = ["mariadb", "--no-defaults", *login, "--local-infile", "--quick", "--batch", "-N", "-e", sql]
        return timed(lambda: execute(["sh", "-c", f'"$@" > {into}', "sh", *client], self.folder))


@dataclass(frozen=True)
class ClickHouse:
    folder: Path

    name: ClassVar[str] = "ClickHouse"
    type_name: ClassVar[str] = "clickhouse"
    target: ClassVar[int] = 2

    def config(self) -> dict[str, object]:
        return {"path": str(self.folder / "clickhouse")}

    def drop(self, table: str) -> None:
        with self._engine() as engine:
            engine.query(f"drop table if exists {table} sync")

    def dump(self, table: str) -> float:
        with self._engine() as engine:
            (self.folder / "rows.native").unlink(missing_ok=True)
            return timed(lambda: engine.query(f"insert into function {self._file} select * from {table}"))

    def load(self, table: str) -> float:
        with self._engine() as engine:
            engine.query(f"create or replace table {table}_copy as {table}")
            return timed(lambda: engine.query(f"insert into {table}_copy select * from {self._file}"))

    @property
    def _file(self) -> str:
        return f"file('{self.folder / 'rows.native'}', Native)"

    def _engine(self) -> Any:
        return closing(import_module("chdb").connect(str(self.folder / "clickhouse")))


@dataclass(frozen=True)
class BulkDuckDB(DuckDB):
    def dump(self, table: str) -> float:
        return self.execute(f"copy {table} to '{self._file}'")

    def load(self, table: str) -> float:
        self.drop(f"{table}_copy")
        return self.execute(f"create table {table}_copy as from '{self._file}'")

    @property
    def _file(self) -> Path:
        return self.path.with_name("rows.parquet")


@contextmanager
def throwaway_mysql(folder: Path) -> Iterator[MySQL]:
    support = support_module("mysql_server")
    if not support.mysql_binary():
        raise BenchmarkError("MariaDB is missing: install it, for example with `apt-get install mariadb-server`")
    with support.MySQLServer(support_module("cluster").free_port()) as server:
        yield MySQL(server.new_database(), folder)
