"""Times compare only if the tools did the same work."""

from collections.abc import Mapping, Sequence

from benchmarks import BenchmarkError
from benchmarks.database import Database, Fingerprint


def require_same_rows(databases: Mapping[str, Database], relations: Sequence[str]) -> None:
    """Compare each tool's database with the first one."""
    (reference, expected), *others = ((tool, one.fingerprints(relations)) for tool, one in databases.items())
    for tool, found in others:
        if different := [name for name in relations if found[name] != expected[name]]:
            raise BenchmarkError(f"{tool} and {reference} gave different rows in {', '.join(different)}")


def require_fingerprint(database: Database, relation: str, expected: Fingerprint, tool: str) -> None:
    if (found := database.fingerprints([relation])[relation]) != expected:
        raise BenchmarkError(f"{tool} left wrong rows in {relation} on {database.name}: {found}, not {expected}")
