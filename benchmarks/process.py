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


def execute(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run to the end and return the output, which is shown only on failure."""
    # The caller's own Dagster home, dbt settings and PostgreSQL must be neither used nor written to.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DAGSTER_", "DBT_", "PG"))}
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            env={**inherited, **_TELEMETRY_OFF, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=True,
        ).stdout.decode(errors="replace")
    except OSError as error:
        raise BenchmarkError(f"cannot start {command[0]}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        tail = "\n".join(error.output.decode(errors="replace").splitlines()[-_LINES_SHOWN:])
        raise BenchmarkError(f"{shlex.join(map(str, command))} exited with {error.returncode}:\n{tail}") from None


def with_peak(command: Command) -> Command:
    """The same command, which then reports its seconds and peak memory."""
    return [sys.executable, "-P", peak.__file__, *command]


def reported(output: str) -> list[dict[str, Any]]:
    """The JSON lines of an output."""
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]
