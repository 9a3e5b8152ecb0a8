"""Times compare only if the tools did the same work."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import BenchmarkError
from benchmarks.database import Database, DuckDB, Fingerprint


def require_same_rows(databases: Mapping[str, Path], relations: Sequence[str]) -> None:
    """Compare each tool's DuckDB file with the first one."""
    (reference, expected), *others = ((tool, DuckDB(path).fingerprints(relations)) for tool, path in databases.items())
    for tool, found in others:
        if different := [name for name in relations if found[name] != expected[name]]:
            raise BenchmarkError(f"{tool} and {reference} gave different rows in {', '.join(different)}")


def require_fingerprint(database: Database, relation: str, expected: Fingerprint, tool: str) -> None:
    if (found := database.fingerprints([relation])[relation]) != expected:
        raise BenchmarkError(f"{tool} left wrong rows in {relation} on {database.name}: {found}, not {expected}")
