"""Time a first build through each interface, for each shape of graph, on DuckDB and PostgreSQL."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml

from benchmarks import options
from benchmarks.contenders import our_interfaces
from benchmarks.generator import SHAPES, build_shape, write_files
from benchmarks.generator.dag import STAGES
from benchmarks.postgres import Postgres, throwaway_postgres
from benchmarks.report import machine, table
from benchmarks.timing import Contender, race


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_repeats_option(parser)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="the forms of the graph")


def main(args: Namespace) -> None:
    rows, names = [], []
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        for shape in args.shapes:
            models = build_shape(shape, args.models, args.rows, args.seed)
            for database in ("DuckDB", "PostgreSQL"):
                contenders = our_interfaces(Path(temporary, shape, database), models)
                if database == "PostgreSQL":
                    contenders = [_on_postgres(contender, postgres) for contender in contenders]
                # Each interface exits with an error if a model or a test fails.
                took = {name: median(times) for name, times in race(contenders, args.repeats, lambda: None).items()}
                names, (first, *others) = list(took), took.values()
                rows.append([f"{shape}, {database}", f"{first:.1f} s", *(f"{other / first:.2f}" for other in others)])
        title = f"First build of {args.models} models (--rows {args.rows} --seed {args.seed} --repeats {args.repeats})."
        header = ["Shape", names[0], *(f"{name}, ratio" for name in names[1:])]
        print(title, table(header, rows), machine(postgres.version()), sep="\n\n")


def _on_postgres(contender: Contender, postgres: Postgres) -> Contender:
    connection = {"name": "default", "type": postgres.type_name, "config": postgres.config()}
    write_files(contender.folder, [("config.yaml", yaml.safe_dump({"connections": [connection]}))])
    return replace(contender, reset=partial(_reset, contender, postgres))


def _reset(contender: Contender, postgres: Postgres) -> None:
    contender.reset()
    with postgres.connect() as connection:
        connection.execute(f"drop schema if exists {', '.join(STAGES)}, _teal cascade")
