"""Time `run --changed` beside dagster-dbt, and what a plain run pays for its fingerprints."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.contenders import dagster_dbt, ours
from benchmarks.database import DuckDB
from benchmarks.dbt_venv import ensure_dbt_venv
from benchmarks.generator import DATABASE, build_dag
from benchmarks.generator.layout import sql_path
from benchmarks.process import execute
from benchmarks.report import print_times
from benchmarks.sites import Site
from benchmarks.timing import race
from benchmarks.verify import require_same_rows

# The product has no switch for this.
_WITHOUT_FINGERPRINTS = """
from teal_dagster.__main__ import start
from teal_dagster.engine.changes import fingerprints, marks
fingerprints.Fingerprinter.take = lambda *_: None
marks.Subject.marks = lambda *_: ""
start()
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_timing_options(parser)
    options.add_dbt_venv_option(parser)
    parser.add_argument("--plain", action="store_true", help="also time plain runs, with and without fingerprints")


def main(args: Namespace) -> None:
    scripts, models = ensure_dbt_venv(args.dbt_venv), build_dag(args.models, args.rows, args.seed)
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        plain = ours(Site(Path(temporary, "teal"), "own"), models, args.threads)
        peer = dagster_dbt(Site(Path(temporary, "dbt")), models, args.threads, scripts, metadata=False)
        leaf = plain.folder / sql_path(
            "assets/models", next(one.name for one in reversed(models) if one.kind == "table")
        )

        def edit_leaf() -> None:
            leaf.write_text(f"{leaf.read_text()}\n-- edited")

        plain.reset()
        execute(plain.command, plain.folder)
        idle = replace(
            plain, name="--changed, nothing to do", command=[*plain.command, "--changed"], reset=lambda: None
        )
        contenders = [idle, replace(idle, name="--changed, one leaf edited", reset=edit_leaf), peer]
        if args.plain:
            command = [sys.executable, "-c", _WITHOUT_FINGERPRINTS, "run", "--threads", str(args.threads)]
            contenders += [
                replace(plain, name="run, without fingerprints", command=command),
                replace(plain, name="run"),
            ]
        databases = {one.name: DuckDB(one.folder / DATABASE) for one in (plain, peer)}
        seconds = race(contenders, args.repeats, lambda: require_same_rows(databases, [one.name for one in models]))
    print_times(f"{args.models} models (--rows {args.rows} --seed {args.seed}).", seconds, baseline=idle.name)
