"""Words a remedy for where the run was started: flags in a terminal, and run config anywhere else."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_in_terminal = ContextVar("in_terminal", default=False)


@contextmanager
def for_terminal() -> Iterator[None]:
    token = _in_terminal.set(True)
    try:
        yield
    finally:
        _in_terminal.reset(token)


def full_refresh(selection: str) -> str:
    if _in_terminal.get():
        return f"`--full-refresh --select {selection}`"
    return f"a full refresh of {selection} (`full_refresh: {json.dumps([selection])}` in the run config)"


def also_refresh(models: Sequence[str]) -> str:
    if _in_terminal.get():
        return f"Add `--select {','.join(models)}`."
    return f"Add {', '.join(models)} to the run's assets, and to `full_refresh` in the run config."


def partitions(keys: str) -> str:
    return f"`--partition {keys}`" if _in_terminal.get() else f"the partitions {keys.replace('..', ' to ')}, in one run"
