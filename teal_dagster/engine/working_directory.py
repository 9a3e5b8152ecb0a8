"""Makes relative paths mean a project's folder.

DuckDB resolves them against the process's working directory, which all threads share. So steps that want one
folder overlap, and a step that wants another waits for them.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class _WorkingDirectory:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.holders: dict[int, Path] = {}
        self.home = Path()

    def hold(self, folder: Path | None) -> Path | None:
        """Make this thread hold a folder, or none; return the one it held."""
        me = threading.get_ident()
        with self.changed:
            before = self.holders.get(me)
            if before == folder:
                return before
            if self.holders.pop(me, None) and not self.holders:
                os.chdir(self.home)
                self.changed.notify_all()
            if folder:
                self.changed.wait_for(lambda: all(held == folder for held in self.holders.values()))
                if not self.holders:
                    self.home = Path.cwd()
                    os.chdir(folder)
                self.holders[me] = folder
        return before


_directory = _WorkingDirectory()
_any_will_do: ContextVar[bool] = ContextVar("any_will_do", default=False)


@contextmanager
def needing_folder(is_needed: bool) -> Iterator[None]:
    """A step that opens no relative path neither changes the directory nor waits for it."""
    token = _any_will_do.set(not is_needed)
    try:
        yield
    finally:
        _any_will_do.reset(token)


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    if _any_will_do.get():
        yield
        return
    before = _directory.hold(folder)
    try:
        yield
    finally:
        _directory.hold(before)
