"""Dagster reads all its migration scripts for each store that it opens, which is a quarter of a small run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from alembic.config import Config
from alembic.script import ScriptDirectory

_directories: dict[str | None, ScriptDirectory] = {}


@contextmanager
def migrations_read_once() -> Iterator[None]:
    """Only for our own command, since it changes the process while it lasts."""
    usual, read = vars(ScriptDirectory)["from_config"], ScriptDirectory.from_config

    def from_config(config: Config) -> ScriptDirectory:
        if (location := config.get_main_option("script_location")) not in _directories:
            _directories[location] = read(config)
        return _directories[location]

    ScriptDirectory.from_config = from_config  # type: ignore[method-assign]
    try:
        yield
    finally:
        ScriptDirectory.from_config = usual  # type: ignore[method-assign]
