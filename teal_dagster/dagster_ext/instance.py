"""The Dagster instance that the command line uses."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import sqlalchemy
import yaml
from filelock import FileLock, Timeout

from teal_dagster.dagster_ext.event_log import PooledEventLogStorage, pooled
from teal_dagster.dagster_ext.event_log.migrations import migrations_read_once
from teal_dagster.engine.folders import STATE_FOLDER, home_folder
from teal_dagster.errors import TealError, UsageError

_TELEMETRY_OFF = {"telemetry": {"enabled": False}}
_STORAGE_ERRORS = (sqlalchemy.exc.OperationalError, sqlite3.OperationalError)
_HEADER = (
    "# Written by teal-dagster, which replaces it. For settings of your own, set DAGSTER_HOME to another folder.\n"
)


@contextmanager
def open_instance(root: Path, *, ephemeral: bool = False, env: str = "") -> Iterator[dg.DagsterInstance]:
    with migrations_read_once(), _opened(root, ephemeral, env) as instance:
        yield instance


@contextmanager
def _opened(root: Path, ephemeral: bool, env: str) -> Iterator[dg.DagsterInstance]:
    if ephemeral:
        instance = dg.DagsterInstance.ephemeral(settings=_TELEMETRY_OFF)
    else:
        try:
            home = home_folder(root, env=env)
            # Two first starts at once crash while they create the instance's tables.
            with FileLock(home / ".teal.lock"):
                if env or not os.environ.get("DAGSTER_HOME"):
                    _write_settings(home)
                instance = dg.DagsterInstance.from_config(str(home))
        except (OSError, *_STORAGE_ERRORS) as error:
            raise UsageError(_no_history(error)) from None
    try:
        with instance, pooled(instance):
            _fail_dead_runs(instance)
            yield instance
    except _STORAGE_ERRORS as error:
        raise TealError(_no_history(error)) from None


def _no_history(error: Exception) -> str:
    cause = str(getattr(error, "orig", error)).strip()
    # SQLite's words for a write that the system refused.
    hint = " Is the disk full?" if cause == "disk I/O error" else ""
    return f"Cannot keep the run's history: {cause}.{hint} With --ephemeral none is kept."


@contextmanager
def alive(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Hold a lock for as long as a run's process lives. The system frees it even after `kill -9`."""
    folder = _running_folder(instance)
    if folder is None or (folder / run_id).exists():
        yield
        return
    folder.mkdir(exist_ok=True)
    with FileLock(folder / run_id, thread_local=False):
        yield
    (folder / run_id).unlink(missing_ok=True)


def _running_folder(instance: dg.DagsterInstance) -> Path | None:
    """Only our own instance is ours to tidy; another's runs may be on other machines."""
    home = None if instance.is_ephemeral else Path(instance.root_directory)
    return home / "running" if home and home.name == STATE_FOLDER else None


def _fail_dead_runs(instance: dg.DagsterInstance) -> None:
    folder = _running_folder(instance)
    for file in list(folder.glob("*")) if folder else ():
        with suppress(Timeout), FileLock(file, timeout=0):
            if run := instance.get_run_by_id(file.name):
                fail_dead_run(instance, run)
                file.unlink(missing_ok=True)


def fail_dead_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if run.is_finished:
        return
    # Or the next run would wait for the slots in pools that this one held.
    if instance.event_log_storage.supports_global_concurrency_limits:
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
    instance.report_run_failed(run, "The run's process ended without a word. No write was left half done.")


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
