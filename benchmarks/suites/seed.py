"""Time a seed beside the database's own bulk load of the same file, on DuckDB and PostgreSQL."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.database import Database, DuckDB
from benchmarks.postgres import Postgres, throwaway_postgres
from benchmarks.project import OURS, Project, SqlModel
from benchmarks.report import against, machine, table
from benchmarks.timing import take_turns, timed
from benchmarks.verify import require_fingerprint

_SEED, _COPY, _FILE = "bench.sales", "bench.bulk", "assets/seeds/bench/sales.csv"
_TARGET = 2
_ROWS = """
    select i as id, lpad((hash(i) % 99999)::text, 5, '0') as zip, md5(i::text) as note,
        (hash(i, 1) % 100000 / 100)::decimal(9, 2) as price, date '2020-01-01' + (i % 2000)::int as day,
        timestamp '2020-01-01' + to_seconds(i) as sold_at, i % 3 = 0 as is_paid
    from range({}) as t(i)
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows in the file")
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        databases = [DuckDB(Path(temporary) / "store.duckdb"), postgres]
        rows = [_compare(one, Path(temporary) / one.type_name, args) for one in databases]
    print(
        f"Loading {args.rows:,} rows of 7 columns from CSV (--repeats {args.repeats}): medians. Both gave the same "
        "table. The bulk load is told the types, and the seed finds them.",
        table(["Database", "Seed (s)", "Bulk load (s)", "Ratio"], rows),
        machine(),
        sep="\n\n",
    )


def _compare(database: Database, folder: Path, args: Namespace) -> list[str]:
    project = Project(folder, [SqlModel("bench.unused", database, "select 1 as x")])
    (file := folder / _FILE).parent.mkdir(parents=True)
    DuckDB(folder / "scratch.duckdb").execute(f"copy ({_ROWS.format(args.rows)}) to '{file}'")

    def seed() -> float:
        database.drop(_SEED)
        database.settle()
        return project.build(_SEED).seconds

    def bulk() -> float:
        database.execute(f"drop table if exists {_COPY}", f"create table {_COPY} as select * from {_SEED} limit 0")
        database.settle()
        if isinstance(database, Postgres):
            return timed(lambda: database.psql(f"\\copy {_COPY} from '{file}' csv header", folder))
        return database.execute(f"copy {_COPY} from '{file}' (header)")

    def verify() -> None:
        require_fingerprint(database, _SEED, database.fingerprints([_COPY])[_COPY], OURS)

    database.execute("create schema bench")
    seconds = take_turns({"seed": seed, "bulk": bulk}, args.repeats, verify)
    ours, floor = median(seconds["seed"]), median(seconds["bulk"])
    ratio = against(ours / floor, f"at most {_TARGET}", ours / floor <= _TARGET)
    return [database.name, f"{ours:.2f}", f"{floor:.2f}", ratio]
