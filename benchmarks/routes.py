"""One table's way from a database to another, by teal-dagster and by the means that it is compared with."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.database import Database, DuckDB
from benchmarks.generator import mixed
from benchmarks.generator.teal import ref
from benchmarks.postgres import Postgres
from benchmarks.project import OURS, Build, Project, SqlModel
from benchmarks.report import progress
from benchmarks.timing import timed
from benchmarks.verify import require_fingerprint

_SCHEMA, _SCRATCH_TABLE = "bench", "scratch"
_SCRATCH = f"{_SCHEMA}.{_SCRATCH_TABLE}"
_COPY_FILE = "rows.bin"
PANDAS_SHARE = 10


def _original(database: Database) -> str:
    return f"{_SCHEMA}.made_in_{database.type_name}"


def _arrived(database: Database) -> str:
    return f"{_SCHEMA}.sent_to_{database.type_name}"


class Route(ABC):
    """Both databases generate the same rows, so what arrives is compared with a table that never travelled."""

    floor_factor: ClassVar[float | None]  # how many times the floor the whole model may take
    pandas_target: ClassVar[int | None]

    def __init__(self, project: Project, source: Database, target: Database, postgres: Postgres, rows: int) -> None:
        self.name = f"{source.name} to {target.name}"
        self.project, self.source, self.target, self.postgres = project, source, target, postgres
        self.rows, self.pandas_rows = rows, rows // PANDAS_SHARE
        self.expected = target.fingerprints([_original(target)])[_original(target)]

    def model(self) -> Build:
        self.target.drop(_arrived(self.target))
        return self.rebuild()

    def rebuild(self) -> Build:
        """Build over the table that `model` left."""
        self._settle()
        build = self.project.build(_arrived(self.target))
        require_fingerprint(self.target, _arrived(self.target), self.expected, OURS)
        return build

    @abstractmethod
    def floor(self) -> float: ...

    @abstractmethod
    def pandas(self) -> float: ...

    def _settle(self) -> None:
        self.source.settle()
        self.target.settle()

    def _copy(self, relation: str, direction: str) -> float:
        self._settle()
        command = rf"\copy {relation} {direction} '{_COPY_FILE}' (format binary)"
        return timed(lambda: self.postgres.psql(command, self.project.folder))

    def _pandas_query(self) -> str:
        return f"select * from {_original(self.source)} limit {self.pandas_rows}"

    @contextmanager
    def _sqlalchemy(self) -> Iterator[Any]:
        import sqlalchemy

        self._settle()
        url = sqlalchemy.make_url(self.postgres.url).set(drivername="postgresql+psycopg")
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            yield connection


class ToPostgres(Route):
    floor_factor = 1.5
    pandas_target = 10

    def floor(self) -> float:
        if not (self.project.folder / _COPY_FILE).exists():
            self._copy(_original(self.postgres), "to")
        with self._empty_table():
            return self._copy(_SCRATCH, "from")

    def pandas(self) -> float:
        """`to_sql` alone, from a frame that is already in memory."""
        with self.source.connect() as source:
            frame = source.execute(self._pandas_query()).df()
        with self._empty_table(), self._sqlalchemy() as connection:
            return timed(
                lambda: frame.to_sql(_SCRATCH_TABLE, connection, schema=_SCHEMA, if_exists="append", index=False)
            )

    @contextmanager
    def _empty_table(self) -> Iterator[None]:
        self.postgres.execute(f"create table {_SCRATCH} (like {_original(self.postgres)})")
        yield
        self.postgres.drop(_SCRATCH)


class FromPostgres(Route):
    floor_factor = None
    pandas_target = None

    def floor(self) -> float:
        (self.project.folder / _COPY_FILE).unlink(missing_ok=True)
        return self._copy(_original(self.postgres), "to")

    def pandas(self) -> float:
        """`read_sql` alone: the frame is written nowhere."""
        import pandas

        with self._sqlalchemy() as connection:
            return timed(lambda: pandas.read_sql(self._pandas_query(), connection))


def both_ways(folder: Path, postgres: Postgres, rows: int, seed: int, memory_limit: str | None = None) -> list[Route]:
    """Make the rows in a new DuckDB file and in PostgreSQL, where they replace those of an earlier call."""
    progress(f"Making {rows:,} rows in each database")
    duckdb = DuckDB(folder / "store.duckdb", memory_limit)
    models = []
    for source, target in ((duckdb, postgres), (postgres, duckdb)):
        models.append(SqlModel(_original(source), source, mixed.rows(mixed.numbers(0, rows), seed)))
        models.append(SqlModel(_arrived(target), target, f"select * from {ref(_original(source))}"))
    project = Project(folder, models)
    postgres.drop(_original(postgres))
    project.build(_original(duckdb))
    project.build(_original(postgres))
    return [
        ToPostgres(project, duckdb, postgres, postgres, rows),
        FromPostgres(project, postgres, duckdb, postgres, rows),
    ]
