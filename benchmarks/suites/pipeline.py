"""Time a Teckel pipeline that joins and groups, from Parquet to Parquet, beside the same query written by hand."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks import BenchmarkError, options
from benchmarks.database import DuckDB
from benchmarks.generator import mixed, write_files
from benchmarks.project import OURS, Project, SqlModel
from benchmarks.report import against, print_times
from benchmarks.timing import Trial, take_turns, timed

_TARGET, _BY_HAND = 1.2, "DuckDB by hand"
_TINY_ROWS, _START_UP = 10, "{}: start-up"
_ORDERS = "select distinct order_id as id, order_id % 50000 as customer from 'lines.parquet'"
_PIPELINE = """
version: "3.0"
input:
  - {name: lines, format: parquet, path: lines.parquet}
  - {name: orders, format: parquet, path: orders.parquet}
transformation:
  - name: joined
    join:
      left: lines
      right:
        - {name: orders, type: inner, on: ["lines.order_id = orders.id"]}
  - name: totals
    group: {from: joined, by: [customer, is_paid], agg: ["sum(amount) as amount", "count(*) as lines"]}
output:
  - {name: totals, format: parquet, path: ours.parquet, mode: overwrite}
"""
_QUERY = """
    copy (
        select customer, is_paid, sum(amount) as amount, count(*) as lines
        from 'lines.parquet' join 'orders.parquet' on order_id = id group by customer, is_paid
    ) to '{}/by_hand.parquet'
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    options.add_repeats_option(parser)
    parser.set_defaults(rows=5_000_000)


def main(args: Namespace) -> None:
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        work = Path(temporary, "full")
        full, tiny = _trials(work, args.rows, args.seed), _trials(Path(temporary, "tiny"), _TINY_ROWS, args.seed)
        trials = full | {_START_UP.format(name): trial for name, trial in tiny.items()}
        seconds = take_turns(trials, args.repeats, lambda: _require_same_rows(work))
    title = f"A join and a group over {args.rows:,} rows (--seed {args.seed} --repeats {args.repeats})."
    print_times(f"{title} Start-up is the same job on {_TINY_ROWS} rows.", seconds, baseline=_BY_HAND)
    ours, by_hand = (median(seconds[name]) - median(seconds[_START_UP.format(name)]) for name in full)
    print(f"\nRatio, start-up aside: {against(ours / by_hand, f'at most {_TARGET}', ours / by_hand <= _TARGET)}")


def _trials(work: Path, rows: int, seed: int) -> dict[str, Trial]:
    project = Project(work, [SqlModel("bench.one", DuckDB(work / "store.duckdb"), "select 1 as one")])
    write_files(work, [("assets/pipelines/sales.yaml", _PIPELINE)])
    _run(f"copy ({mixed.rows(mixed.numbers(0, rows), seed)}) to '{work}/lines.parquet'", work)
    _run(f"copy ({_ORDERS}) to '{work}/orders.parquet'", work)
    return {OURS: lambda: project.build("sales.totals").seconds, _BY_HAND: lambda: _run(_QUERY.format(work), work)}


def _run(statement: str, folder: Path) -> float:
    with duckdb.connect() as connection:
        connection.execute("set file_search_path = ?", [str(folder)])
        return timed(lambda: connection.execute(statement))


def _require_same_rows(folder: Path) -> None:
    ours, by_hand = (
        duckdb.connect().execute(DuckDB.fingerprint_query.format(f"'{folder}/{name}.parquet'")).fetchall()
        for name in ("ours", "by_hand")
    )
    if ours != by_hand:
        raise BenchmarkError(f"{OURS} wrote {ours}, and the query by hand {by_hand}")
