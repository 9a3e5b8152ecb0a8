"""Times compare only if the tools did the same work."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb

from benchmarks import BenchmarkError


def require_same_rows(databases: Mapping[str, Path], relations: Sequence[str]) -> None:
    """Compare each tool's DuckDB file with the first one."""
    (reference, expected), *others = ((tool, _fingerprints(path, relations)) for tool, path in databases.items())
    for tool, found in others:
        if different := [name for name in relations if found[name] != expected[name]]:
            raise BenchmarkError(f"{tool} and {reference} gave different rows in {', '.join(different)}")


def _fingerprints(database: Path, relations: Sequence[str]) -> dict[str, object]:
    """Column names and types, the row count, and a checksum that ignores the order of rows."""
    query = "select any_value(typeof(t)), count(*), sum(hash(t)) from {} as t"
    try:
        with duckdb.connect(database, read_only=True) as connection:
            return {name: connection.execute(query.format(name)).fetchone() for name in relations}
    except duckdb.Error as error:
        raise BenchmarkError(f"cannot read {database}: {error}") from None
