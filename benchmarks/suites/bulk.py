"""Time a plain Ref between DuckDB and each of MariaDB and ClickHouse, both ways, beside each side's bulk speed."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.bulk_clients import BulkDuckDB, ClickHouse, MySQL, throwaway_mysql
from benchmarks.generator import mixed
from benchmarks.generator.teal import ref
from benchmarks.project import OURS, Build, Project, SqlModel
from benchmarks.report import against, machine, table
from benchmarks.timing import Trial, take_turns
from benchmarks.verify import require_fingerprint

_Side = BulkDuckDB | MySQL | ClickHouse
_OTHERS = ("mysql", "clickhouse")
_MADE, _SENT, _BACK = "bench.made", "bench.sent", "bench.back"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    options.add_repeats_option(parser)
    parser.add_argument("--memory-limit", help="DuckDB's memory_limit")
    parser.add_argument("--databases", nargs="+", choices=_OTHERS, default=_OTHERS, help="what DuckDB is paired with")
    parser.set_defaults(rows=1_000_000)


def main(args: Namespace) -> None:
    rows = []
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        if "mysql" in args.databases:
            with throwaway_mysql(Path(temporary)) as mysql:
                rows += _both_ways(mysql, args)
        if "clickhouse" in args.databases:
            rows += _both_ways(ClickHouse(Path(temporary)), args)
    header = ["Route", "Model (s)", "Source's dump (s)", "Target's load (s)", "Ratio to the slower", "Peak memory (MB)"]
    print(
        f"Moving {args.rows:,} rows of 8 mixed columns (--seed {args.seed} --repeats {args.repeats}): medians. "
        "All rows came back intact. A dump only writes a file, and a load only reads a ready one into a table: "
        "Parquet for DuckDB, Native for ClickHouse, and text for MariaDB.",
        table(header, rows),
        machine(),
        sep="\n\n",
    )


def _both_ways(other: MySQL | ClickHouse, args: Namespace) -> list[list[str]]:
    duckdb = BulkDuckDB(other.folder / f"via_{other.type_name}" / "store.duckdb", args.memory_limit)
    models = [
        SqlModel(_MADE, duckdb, mixed.rows(mixed.numbers(0, args.rows), args.seed)),
        SqlModel(_SENT, other, f"select * from {ref(_MADE)}"),
        SqlModel(_BACK, duckdb, f"select * from {ref(_SENT)}"),
    ]
    project = Project(duckdb.path.parent, models)
    project.build(_MADE)
    expected = duckdb.fingerprints([_MADE])[_MADE]
    routes: list[tuple[str, _Side, _Side]] = [(_SENT, duckdb, other), (_BACK, other, duckdb)]
    builds: defaultdict[str, list[Build]] = defaultdict(list)

    def build(trial: str, model: str, drop_from: _Side | None) -> float:
        if drop_from:
            drop_from.drop(model)
        builds[trial].append(project.build(model))
        return builds[trial][-1].seconds

    def verify() -> None:
        # MySQL's boolean is an integer.
        view = f"{_BACK}_typed"
        duckdb.execute(f"create or replace view {view} as select * replace (is_paid::boolean as is_paid) from {_BACK}")
        require_fingerprint(duckdb, view, expected, OURS)

    trials: dict[str, Trial] = {}
    sides = {}
    for model, source, target in routes:
        for kind, drop_from in (("first build", target), ("rebuild", None)):
            name = f"{source.name} to {target.name}, {kind}"
            trials[name] = partial(build, name, model, drop_from)
            sides[name] = (f"{source.name} dump", f"{target.name} load")
    for model, _, side in routes:
        trials |= {f"{side.name} dump": partial(side.dump, model), f"{side.name} load": partial(side.load, model)}
    took = {name: median(seconds) for name, seconds in take_turns(trials, args.repeats, verify).items()}

    def row(name: str, dump: float, load: float) -> list[str]:
        ratio = took[name] / max(dump, load)
        return [
            name,
            *(f"{seconds:.2f}" for seconds in (took[name], dump, load)),
            against(ratio, f"at most {other.target}", ratio <= other.target),
            f"{max(one.peak_mb for one in builds[name]):,.0f}",
        ]

    return [row(name, took[dump], took[load]) for name, (dump, load) in sides.items()]
