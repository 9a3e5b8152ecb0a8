"""Time the merge of a PostgreSQL source's changed rows into DuckDB, at two sizes of the source."""

from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks import BenchmarkError, options
from benchmarks.database import Database, DuckDB
from benchmarks.postgres import throwaway_postgres
from benchmarks.project import Project, SqlModel
from benchmarks.report import print_times
from benchmarks.timing import Trial, take_turns

_MODEL, _CHANGES = "bench.orders", 1000
_MERGE = {"materialization": "incremental", "strategy": "merge", "primary_key_fields": ["id"]}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=options.at_least(_CHANGES), default=1_000_000, help="and ten times as many")
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        trials = {f"{rows:,} rows": _trial(Path(temporary), postgres, rows) for rows in (args.rows, args.rows * 10)}
        seconds = take_turns(trials, args.repeats)
    print_times(f"Merging {_CHANGES:,} changed rows, in the model's own time.", seconds, next(iter(trials)))


def _trial(work: Path, postgres: Database, rows: int) -> Trial:
    source, target, rounds = f"app.orders_{rows}", DuckDB(work / f"store_{rows}.duckdb"), count(1)
    postgres.execute(
        "create schema if not exists app",
        f"create table {source} as select id, id::bigint as version, 0 as total from generate_series(1, {rows}) as id",
        f"create index on {source} (version)",
        f"analyze {source}",
    )
    query = f'select * from {{{{ Source("{source}", since="version") }}}}'
    # The second model only brings its connection into config.yaml.
    models = [SqlModel(_MODEL, target, query, _MERGE), SqlModel("bench.unused", postgres, "select 1")]
    project = Project(work / str(rows), models)
    with (project.folder / "profile.yaml").open("a") as file:
        yaml.safe_dump({"sources": [{"name": source, "connection": postgres.type_name}]}, file)
    project.build(_MODEL)

    def merge(number: int) -> float:
        postgres.execute(
            f"update {source} set total = total + 1, version = {rows * number} + id where id % {rows // _CHANGES} = 0"
        )
        seconds = project.build(_MODEL).seconds
        with target.connect() as connection:
            if connection.execute(f"select sum(total) from {_MODEL}").fetchone() != (_CHANGES * number,):
                raise BenchmarkError(f"{_MODEL} does not have the rows of {source}")
        return seconds

    return lambda: merge(next(rounds))
