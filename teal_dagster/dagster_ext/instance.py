"""The Dagster instance that the command line uses."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from teal_dagster.dagster_ext.event_log import PooledEventLogStorage
from teal_dagster.errors import UsageError
from teal_dagster.project.files import home_folder

_TELEMETRY_OFF = {"telemetry": {"enabled": False}}
_HEADER = (
    "# Written by teal-dagster, which replaces it. For settings of your own, set DAGSTER_HOME to another folder.\n"
)


@contextmanager
def open_instance(root: Path, *, ephemeral: bool = False) -> Iterator[dg.DagsterInstance]:
    if ephemeral:
        instance = dg.DagsterInstance.ephemeral(settings=_TELEMETRY_OFF)
    else:
        try:
            home = home_folder(root)
            # Two first starts at once crash while they create the instance's tables.
            with FileLock(home / ".teal.lock"):
                if not os.environ.get("DAGSTER_HOME"):
                    _write_settings(home)
                instance = dg.DagsterInstance.from_config(str(home))
        except OSError as error:
            raise UsageError(f"Cannot keep the run's history: {error}. With --ephemeral none is kept.") from None
    with instance:
        yield instance


def _write_settings(home: Path) -> None:
    """Write them anew when they differ: they hold an absolute path, and a project can move."""
    storage = {
        "module": PooledEventLogStorage.__module__,
        "class": PooledEventLogStorage.__name__,
        "config": {"base_dir": str(home / "history" / "runs")},
    }
    text = _HEADER + yaml.safe_dump({**_TELEMETRY_OFF, "nux": {"enabled": False}, "event_log_storage": storage})
    file = home / "dagster.yaml"
    if not file.exists() or file.read_text() != text:
        file.write_text(text)
