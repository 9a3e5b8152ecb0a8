"""Time a first build through each interface, for each shape of graph, on DuckDB and PostgreSQL."""

from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.contenders import LAUNCHERS, ours
from benchmarks.dev_server import dev_launches
from benchmarks.generator import SHAPES, Model, build_shape
from benchmarks.postgres import throwaway_postgres
from benchmarks.report import machine, table
from benchmarks.sites import HISTORIES, WAREHOUSES, Site
from benchmarks.timing import race, take_turns


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_timing_options(parser)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="the forms of the graph")
    parser.add_argument("--warehouses", nargs="+", choices=WAREHOUSES, default=list(WAREHOUSES), help="for the models")
    parser.add_argument("--history", choices=HISTORIES, default="sqlite", help=options.legend(HISTORIES))


def main(args: Namespace) -> None:
    rows, names = [], []
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        for shape, warehouse in product(args.shapes, args.warehouses):
            site = Site(Path(temporary, f"{shape}_{warehouse}"), args.history, warehouse, postgres)
            seconds = _time(site, build_shape(shape, args.models, args.rows, args.seed), args)
            names, (first, *others) = list(seconds), map(median, seconds.values())
            figures = [f"{other:.1f} s ({other / first:.2f})" for other in others]
            rows.append([f"{shape}, {WAREHOUSES[warehouse]}", f"{first:.1f} s", *figures])
        title = (
            f"First build of {args.models} models, with the history in {HISTORIES[args.history]} (--rows {args.rows} "
            f"--seed {args.seed} --repeats {args.repeats}). In brackets is the ratio to the first column. The UI and a "
            "sensor are timed from the run's creation to its end, with up to a second in Dagster's queue."
        )
        print(title, table(["Shape", *names], rows), machine(postgres.version()), sep="\n\n")


def _time(site: Site, models: list[Model], args: Namespace) -> dict[str, list[float]]:
    # Each interface gives an error if a model or a test fails.
    seconds = race([ours(site, models, args.threads, launcher) for launcher in LAUNCHERS], args.repeats, lambda: None)
    # Started only now, because an idle server takes CPU time too.
    with dev_launches(site, models, args.threads) as launches:
        return seconds | take_turns(launches, args.repeats)
