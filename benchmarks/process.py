"""Child processes, in an environment that is the same for every tool."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import BenchmarkError, peak

Command = Sequence[str | Path]

_TELEMETRY_OFF = {"DO_NOT_TRACK": "1", "DAGSTER_DISABLE_TELEMETRY": "1"}
_LINES_SHOWN = 40


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    # The caller's own Dagster home, dbt settings and PostgreSQL must be neither used nor written to.
    own = ("DAGSTER_", "DBT_", "PG", "TEAL_ENV")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    return {**inherited, **_TELEMETRY_OFF, **settings}


def execute(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None, status: int = 0) -> str:
    """Run to the end, require the exit status, and return the output, which is shown only on failure."""
    try:
        ended = subprocess.run(
            command,
            cwd=cwd,
            env=environment(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        raise BenchmarkError(f"cannot start {command[0]}: {error.strerror}") from None
    output = ended.stdout.decode(errors="replace")
    if ended.returncode != status:
        tail = "\n".join(output.splitlines()[-_LINES_SHOWN:])
        raise BenchmarkError(f"{shlex.join(map(str, command))} exited with {ended.returncode}:\n{tail}")
    return output


def with_peak(command: Command) -> Command:
    """The same command, which then reports its seconds and peak memory."""
    return [sys.executable, "-P", peak.__file__, *command]


def reported(output: str) -> list[dict[str, Any]]:
    """The JSON lines of an output."""
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]
