"""Marks a run as failed when its process is killed, so that an open UI does not show it as started for ever."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from teal_dagster.dagster_ext.instance import fail_dead_run, open_instance
from teal_dagster.engine.folders import home_folder

# A shell waits on a pipe, and Python starts only if the pipe closes with no line in it.
_WAIT = 'read line || exec "$@"'


@contextmanager
def watched(root: Path, env: str, run_id: str) -> Iterator[None]:
    command = ["/bin/sh", "-c", _WAIT, "teal-watchdog", sys.executable, "-P", "-m", __name__, str(root), env, run_id]
    try:
        # In its own session, to outlive a signal to the whole process group.
        watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )
    except OSError:
        watchdog = None  # An image with no shell can still run.
    try:
        yield
    finally:
        if watchdog:
            watchdog.communicate(b"\n")


def _report_death(root: Path, env: str, run_id: str) -> None:
    if home_folder(root, create=False, env=env).is_dir():
        with open_instance(root, env=env) as instance:
            if run := instance.get_run_by_id(run_id):
                fail_dead_run(instance, run)


if __name__ == "__main__":
    _report_death(Path(sys.argv[1]), *sys.argv[2:])
