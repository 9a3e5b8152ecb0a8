"""Time `run --env` for one edited leaf beside `run --select` of that model."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.generator import teal
from benchmarks.generator.dag import build_dag
from benchmarks.generator.layout import sql_path, write_files
from benchmarks.process import execute
from benchmarks.project import our_command
from benchmarks.report import print_times
from benchmarks.timing import take_turns, timed

_ROWS = 100


def add_arguments(parser: ArgumentParser) -> None:
    options.add_graph_options(parser, models=1000)
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    models = build_dag(args.models, _ROWS, args.seed)
    leaf = next(one.name for one in reversed(models) if one.kind == "table")
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        folder = Path(temporary)
        write_files(folder, teal.files(models))
        execute(our_command("run"), folder)

        def after_an_edit(*arguments: str) -> float:
            with (folder / sql_path("assets/models", leaf)).open("a") as file:
                file.write("\n-- edited")
            command = our_command("run", *arguments)
            return timed(lambda: execute(command, folder))

        trials = {"run --select": ("--select", leaf), "run --env": ("--env", "dev")}
        seconds = take_turns({name: partial(after_an_edit, *one) for name, one in trials.items()}, args.repeats)
    print_times(f"One edited leaf of {args.models} models (--seed {args.seed}).", seconds, "run --select")
