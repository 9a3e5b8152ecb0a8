"""`python -m benchmarks <suite> [options]`."""

import argparse
import pkgutil
import sys
from importlib import import_module

from benchmarks import BenchmarkError, suites


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time teal-dagster beside its peers.")
    commands = parser.add_subparsers(title="suites", required=True)
    for module in pkgutil.iter_modules(suites.__path__):
        suite = import_module(f"{suites.__name__}.{module.name}")
        command = commands.add_parser(
            module.name,
            help=suite.__doc__,
            description=suite.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        suite.add_arguments(command)
        command.set_defaults(suite=suite)
    args = parser.parse_args()
    try:
        args.suite.main(args)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
