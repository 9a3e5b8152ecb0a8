"""Time a plain Ref between DuckDB and each of MariaDB and ClickHouse, both ways, beside their own bulk clients."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.bulk_clients import ClickHouse, MySQL, throwaway_mysql
from benchmarks.database import DuckDB
from benchmarks.generator import mixed
from benchmarks.generator.teal import ref
from benchmarks.project import OURS, Build, Project, SqlModel
from benchmarks.report import against, machine, table
from benchmarks.timing import take_turns
from benchmarks.verify import require_fingerprint

_MADE, _SENT, _BACK = "bench.made", "bench.sent", "bench.back"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    options.add_repeats_option(parser)
    parser.add_argument("--memory-limit", help="DuckDB's memory_limit")
    parser.set_defaults(rows=1_000_000)


def main(args: Namespace) -> None:
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_mysql(Path(temporary)) as mysql:
        rows = [*_both_ways(mysql, args), *_both_ways(ClickHouse(Path(temporary)), args)]
    print(
        f"Moving {args.rows:,} rows of 8 mixed columns (--seed {args.seed} --repeats {args.repeats}): medians. "
        "All rows came back intact. The bulk client only loads a ready file, or only writes one.",
        table(["Route", "Model (s)", "Bulk client (s)", "Ratio", "Peak memory (MB)"], rows),
        machine(),
        sep="\n\n",
    )


def _both_ways(other: MySQL | ClickHouse, args: Namespace) -> list[list[str]]:
    duckdb = DuckDB(other.folder / f"via_{other.type_name}" / "store.duckdb", args.memory_limit)
    models = [
        SqlModel(_MADE, duckdb, mixed.rows(mixed.numbers(0, args.rows), args.seed)),
        SqlModel(_SENT, other, f"select * from {ref(_MADE)}"),
        # MySQL's boolean is an integer.
        SqlModel(_BACK, duckdb, f"select * replace (is_paid::boolean as is_paid) from {ref(_SENT)}"),
    ]
    project = Project(duckdb.path.parent, models)
    project.build(_MADE)
    expected = duckdb.fingerprints([_MADE])[_MADE]
    builds: dict[str, list[Build]] = {_SENT: [], _BACK: []}

    def build(model: str) -> float:
        builds[model].append(project.build(model))
        return builds[model][-1].seconds

    trials = {
        _SENT: lambda: build(_SENT),
        _BACK: lambda: build(_BACK),
        "dump": lambda: other.dump(_SENT),
        "load": lambda: other.load(_SENT),
    }
    seconds = take_turns(trials, args.repeats, lambda: require_fingerprint(duckdb, _BACK, expected, OURS))

    def row(route: str, model: str, client: str) -> list[str]:
        ours, floor = median(seconds[model]), median(seconds[client])
        ratio = against(ours / floor, f"at most {other.target}", ours / floor <= other.target)
        return [route, f"{ours:.2f}", f"{floor:.2f}", ratio, f"{max(one.peak_mb for one in builds[model]):,.0f}"]

    return [row(f"DuckDB to {other.name}", _SENT, "load"), row(f"{other.name} to DuckDB", _BACK, "dump")]
