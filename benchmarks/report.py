"""Results go to standard output as Markdown, ready for the docs; progress goes to standard error."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import median


def progress(message: str) -> None:
    print(message, file=sys.stderr)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names and the others figures."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]

    def line(row: Sequence[str]) -> str:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def times_table(seconds: Mapping[str, Sequence[float]], baseline: str) -> str:
    base = median(seconds[baseline])
    rows = [
        [name, *(f"{figure:.2f}" for figure in (median(times), min(times), max(times), median(times) / base))]
        for name, times in seconds.items()
    ]
    header = ["Tool", "Median (s)", "Fastest (s)", "Slowest (s)", f"Ratio to {baseline}"]
    return table(header, rows)


def print_times(title: str, seconds: Mapping[str, Sequence[float]], baseline: str) -> None:
    print(title, times_table(seconds, baseline), machine(), sep="\n\n")


def against(figure: float, target: str, met: bool) -> str:
    return f"{figure:.2f} (target {target}: {'met' if met else 'MISSED'})"


def machine(*software: str) -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"Dagster {version('dagster')}, DuckDB {version('duckdb')}{''.join(f', {name}' for name in software)}."
    )
