"""Time `test --unit` against `check` on the same project. The target is twice as long at most."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks import options
from benchmarks.generator import build_dag, teal, write_files
from benchmarks.generator.unit_tests import unit_test
from benchmarks.process import execute
from benchmarks.project import our_command
from benchmarks.report import print_times
from benchmarks.timing import Trial, take_turns, timed


def add_arguments(parser: ArgumentParser) -> None:
    options.add_graph_options(parser, models=200)
    options.add_repeats_option(parser)
    parser.add_argument("--tests", type=int, default=200, help="unit tests, spread over the models that have inputs")


def main(args: Namespace) -> None:
    models = build_dag(args.models, 100, args.seed)
    derived = [model for model in models if model.upstreams]
    tests = [unit_test(number, derived[number % len(derived)]) for number in range(args.tests)]
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        folder = Path(temporary)
        write_files(folder, [*teal.files(models), ("assets/unit_tests/all.yaml", yaml.safe_dump(tests))])
        trials: dict[str, Trial] = {
            name: partial(timed, partial(execute, our_command(*name.split()), folder))
            for name in ("check", "test --unit")
        }
        seconds = take_turns(trials, args.repeats)
    print_times(f"{args.tests} unit tests on {args.models} models (--seed {args.seed}).", seconds, "check")
