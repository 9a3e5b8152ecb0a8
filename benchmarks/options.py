"""Options that suites share."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Mapping
from pathlib import Path


def at_least(minimum: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < minimum:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return number


def legend(choices: Mapping[str, str]) -> str:
    return "; ".join(f"{choice}: {meaning}" for choice, meaning in choices.items())


def add_graph_options(parser: ArgumentParser, models: int) -> None:
    parser.add_argument("--models", type=at_least(3), default=models, help="models in the generated project")
    parser.add_argument("--seed", type=int, default=1, help="picks the graph and the queries")


def add_project_options(parser: ArgumentParser) -> None:
    add_graph_options(parser, models=13)
    parser.add_argument("--rows", type=at_least(1), default=1000, help="rows in each staging model")


def add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=at_least(10), default=2_000_000, help="rows in the table")
    parser.add_argument("--seed", type=int, default=1, help="picks the values")


def add_repeats_option(parser: ArgumentParser) -> None:
    parser.add_argument("--repeats", type=at_least(1), default=3, help="timed runs of each tool")


def add_timing_options(parser: ArgumentParser) -> None:
    add_repeats_option(parser)
    parser.add_argument("--threads", type=at_least(1), default=4, help="models at a time, for us and for dbt")


def add_dbt_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dbt-metadata", action="store_true", help="also time dagster-dbt with row counts and columns")
    add_dbt_venv_option(parser)


def add_dbt_venv_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dbt-venv",
        type=Path,
        default=os.environ.get("BENCH_DBT_VENV") or Path(__file__).parent.parent / ".bench_cache" / "dagster-dbt",
        help="dagster-dbt's virtual environment, set up on first use; BENCH_DBT_VENV sets it too",
    )
