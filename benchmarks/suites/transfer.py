"""Time a plain Ref between DuckDB and PostgreSQL, each way, beside binary COPY and pandas."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options
from benchmarks.postgres import Postgres, throwaway_postgres
from benchmarks.project import Build
from benchmarks.report import against, machine, progress, table
from benchmarks.routes import Route, both_ways
from benchmarks.timing import Trial, take_turns

_MEMORY_TARGET = 1.5

# A figure's name to its text.
Figures = dict[str, str]


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    options.add_repeats_option(parser)
    parser.add_argument("--to-postgres", action="store_true", help="leave out the way back")
    parser.add_argument("--no-pandas", action="store_true", help="leave out pandas")
    parser.add_argument("--memory-rows", type=options.at_least(1), help="also compare peak memory at this larger size")
    parser.add_argument("--memory-limit", default="128MB", help="DuckDB's memory_limit in that comparison")


def main(args: Namespace) -> None:
    if args.memory_rows and args.memory_rows <= args.rows:
        raise BenchmarkError("--memory-rows must be more than --rows")
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        work = Path(temporary)
        routes = both_ways(work / "times", postgres, args.rows, args.seed)[: 1 if args.to_postgres else None]
        title = (
            f"Moving {args.rows:,} rows of 8 mixed columns (--seed {args.seed} --repeats {args.repeats}): "
            "medians, with the range in brackets. All rows arrived intact."
        )
        if not args.no_pandas:
            title += (
                f" pandas has {routes[0].pandas_rows:,} rows, and only calls `to_sql` on the way to PostgreSQL and "
                "`read_sql` on the way back."
            )
        # Printed now, so that a failure at the larger size does not lose it.
        _print(title, {route.name: _times(route, args) for route in routes})
        if args.memory_rows:
            title = f"Peak memory of the process, with DuckDB's `memory_limit` at {args.memory_limit}. One run each."
            _print(title, _memory(work, postgres, args))
        print(machine(postgres.version(), f"pandas {version('pandas')}"))


def _times(route: Route, args: Namespace) -> Figures:
    progress(route.name)
    peaks: list[float] = []

    def measured(build: Callable[[], Build]) -> float:
        peaks.append((built := build()).peak_mb)
        return built.seconds

    trials: dict[str, Trial] = {
        "first build": lambda: measured(route.model),
        "rebuild": lambda: measured(route.rebuild),
        "floor": route.floor,
    }
    seconds = take_turns(trials if args.no_pandas else trials | {"pandas": route.pandas}, args.repeats)
    first, rebuild, floor, *pandas = map(median, seconds.values())

    def against_floor(model: float) -> str:
        ratio, most = model / floor, route.floor_factor
        return against(ratio, f"at most {most}", ratio <= most) if most else f"{ratio:.2f}"

    figures = {
        "First build: the whole model (s)": _spread(seconds["first build"]),
        "Rebuild: the whole model (s)": _spread(seconds["rebuild"]),
        "Floor: binary COPY through psql (s)": _spread(seconds["floor"]),
        "First build / floor": against_floor(first),
        "Rebuild / floor": against_floor(rebuild),
        "Rows per second": f"{route.rows / first:,.0f}",
        "Highest peak memory, with no limit (MB)": f"{max(peaks):,.0f}",
    }
    if pandas:
        rate, wanted = route.pandas_rows / pandas[0], route.pandas_target
        lead = route.rows / first / rate
        figures["Rows per second of pandas"] = f"{rate:,.0f}"
        figures["Times as fast as pandas"] = (
            against(lead, f"at least {wanted}", lead >= wanted) if wanted else f"{lead:.2f}"
        )
    return figures


def _memory(work: Path, postgres: Postgres, args: Namespace) -> dict[str, Figures]:
    def peaks(rows: int) -> dict[str, float]:
        routes = both_ways(work / f"memory_{rows}", postgres, rows, args.seed, args.memory_limit)
        return {route.name: route.model().peak_mb for route in routes}

    def figures(small: float, large: float) -> Figures:
        return {
            f"{args.rows:,} rows (MB)": f"{small:,.0f}",
            f"{args.memory_rows:,} rows (MB)": f"{large:,.0f}",
            "Ratio": against(large / small, f"under {_MEMORY_TARGET}", large / small < _MEMORY_TARGET),
        }

    small, large = peaks(args.rows), peaks(args.memory_rows)
    return {route: figures(small[route], large[route]) for route in small}


def _spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"


def _print(title: str, routes: dict[str, Figures]) -> None:
    rows = [[name, *(figures[name] for figures in routes.values())] for name in next(iter(routes.values()))]
    print(title, table(["Figure", *routes], rows), sep="\n\n", end="\n\n", flush=True)
