"""Opens a DuckDB file."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import duckdb

from teal_dagster.backends.base import Backend
from teal_dagster.backends.shared_file import SharedFile
from teal_dagster.errors import TealError

FORMAT_SETTING = "storage_compatibility_version"
# Teal links DuckDB 1.x, which cannot open a file in a later format.
DEFAULT_FORMAT = "v1.0.0"
_POLL_SECONDS = 0.05
_PATIENCE_VARIABLE = "TEAL_DUCKDB_WAIT_SECONDS"
_DEFAULT_PATIENCE = 60
# The last two exist during a checkpoint, and during the recovery from one that was cut short.
_LOG_SUFFIXES = (".wal", ".wal.checkpoint", ".wal.recovery")


class DuckDBFile(SharedFile):
    """Closing the last handle checkpoints, so that no commit stays behind in the log."""

    def connect(self, backend: Backend, notify: Callable[[str], None]) -> duckdb.DuckDBPyConnection:
        patience = float(os.environ.get(_PATIENCE_VARIABLE) or _DEFAULT_PATIENCE)
        deadline = None
        while True:
            try:
                if isinstance(self.path, Path) and not self.path.exists():
                    _set_logs_aside(self.path, notify)
                    self._create(self.path, backend.config.parameters().get(FORMAT_SETTING, DEFAULT_FORMAT))
                # With no config here, other libraries in this process can open the same file.
                return duckdb.connect(self.path)
            except duckdb.Error as error:
                _, held, holder = str(error).partition("Conflicting lock is held in ")
                if not held:
                    raise TealError(str(error)) from None
            holder = holder.partition(". ")[0]
            if deadline is None:
                deadline = time.monotonic() + patience
                notify(f"Waiting up to {patience:g} s for {self.path}, which is open in {holder}")
            if time.monotonic() > deadline:
                raise TealError(f"{self.path} is open in {holder}. Close it there, then run again.")
            backend.cancelled.wait(_POLL_SECONDS)
            backend.raise_if_cancelled()

    @staticmethod
    def _create(path: Path, storage_format: str) -> None:
        """Create the file aside, so that a kill cannot leave half a header under its name."""
        new = path.with_name(f"{path.name}.new")
        new.unlink(missing_ok=True)
        duckdb.connect(new, config={FORMAT_SETTING: storage_format}).close()
        new.rename(path)


def _set_logs_aside(path: Path, notify: Callable[[str], None]) -> None:
    """DuckDB would replay a missing file's log into the new file. If the old one was only moved, it needs that log."""
    mark = uuid.uuid4().hex[:8]
    for suffix in _LOG_SUFFIXES:
        log = path.with_name(path.name + suffix)
        if log.exists():
            aside = log.rename(path.with_name(f"{path.name}.orphaned-{mark}{suffix}"))
            notify(
                f"{path} is missing and starts empty. Its write-ahead log is now {aside.name}. If you moved the "
                f"database, put that log beside it as <its file name>{suffix}; otherwise delete the log."
            )
