"""Time `run --select` of one model in a large project against a project of that model alone."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.generator import build_dag, teal, write_files
from benchmarks.process import execute
from benchmarks.project import our_command
from benchmarks.report import print_times
from benchmarks.timing import Trial, take_turns, timed

_ROWS = 100


def add_arguments(parser: ArgumentParser) -> None:
    options.add_graph_options(parser, models=1000)
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    models = build_dag(args.models, _ROWS, args.seed)
    trials: dict[str, Trial] = {}
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        for name, chosen in {"alone": models[:1], f"one of {args.models}": models}.items():
            folder = Path(temporary, name)
            write_files(folder, teal.files(chosen))
            # Built first, so that the database and the history have their real size.
            execute(our_command("run"), folder)
            trials[name] = partial(timed, partial(execute, our_command("run", "--select", models[0].name), folder))
        seconds = take_turns(trials, args.repeats)
    print_times(f"`run --select` of one model (--seed {args.seed} --repeats {args.repeats}).", seconds, "alone")
