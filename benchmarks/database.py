"""A database as the benchmarks reach it by themselves, without teal-dagster."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Protocol

import duckdb

from benchmarks import BenchmarkError
from benchmarks.timing import timed

# Column names and types, the row count, and a checksum that ignores the order of rows. Comparable within one engine.
Fingerprint = tuple[object, ...]


def support_module(name: str) -> Any:
    """One of the tests' modules. Imported late, because most suites run without the packages that it needs."""
    # They import each other by their bare names, as pytest lets them.
    if (folder := str(Path(__file__).parent.parent / "tests")) not in sys.path:
        sys.path.append(folder)
    try:
        return import_module(f"tests.{name}")
    except ModuleNotFoundError as error:
        raise BenchmarkError(f"this suite needs {error.name}: pip install -e '.[dev]'") from None


class Configured(Protocol):
    """A connection in config.yaml."""

    type_name: ClassVar[str]

    def config(self) -> dict[str, object]: ...


class Database(ABC):
    name: ClassVar[str]
    type_name: ClassVar[str]  # in config.yaml, where it also names the connection
    fingerprint_query: ClassVar[str]
    upkeep: ClassVar[tuple[str, ...]]

    @abstractmethod
    def config(self) -> dict[str, object]:
        """The connection's `config` in config.yaml."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[Any]:
        """The driver's connection, in autocommit."""

    def execute(self, *statements: str) -> float:
        """Run as one transaction. Return its seconds, with the commit but, like a model's, without connecting."""
        with self.connect() as connection:
            return timed(lambda: [connection.execute(statement) for statement in ("begin", *statements, "commit")])

    def drop(self, relation: str) -> None:
        self.execute(f"drop table if exists {relation}")

    def settle(self) -> None:
        """Do the upkeep that earlier writes left, so that the next trial is not charged for it."""
        with self.connect() as connection:
            for statement in self.upkeep:
                connection.execute(statement)

    def fingerprints(self, relations: Sequence[str]) -> dict[str, Fingerprint]:
        with self.connect() as connection:
            return {name: connection.execute(self.fingerprint_query.format(name)).fetchone() for name in relations}


@dataclass(frozen=True)
class DuckDB(Database):
    path: Path
    memory_limit: str | None = None  # for teal-dagster's process only

    name = "DuckDB"
    type_name = "duckdb"
    fingerprint_query = "select any_value(typeof(t)), count(*), sum(hash(t)) from {} as t"
    upkeep = ("checkpoint",)

    def config(self) -> dict[str, object]:
        parameters = [{"name": "memory_limit", "value": self.memory_limit}] if self.memory_limit else []
        return {"path": str(self.path), "extraParams": parameters}

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(self.path) as connection:
                yield connection
        except duckdb.Error as error:
            raise BenchmarkError(f"{self.path}: {error}") from None
