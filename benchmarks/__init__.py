"""Benchmarks of teal-dagster beside its peers. Run `python -m benchmarks --help`."""


class BenchmarkError(Exception):
    """A tool failed or gave other rows, so its time would mean nothing."""
