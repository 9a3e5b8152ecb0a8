"""Time a first build and a later run of hourly partitions with no window, at one and ten times the size."""

from __future__ import annotations

import resource
import sqlite3
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks import BenchmarkError, options
from benchmarks.generator import teal, write_files
from benchmarks.generator.teal import ref
from benchmarks.process import Command, execute
from benchmarks.project import OURS, our_command
from benchmarks.report import machine, progress, table
from benchmarks.timing import timed

_ROWS_AN_HOUR = 6
_PROFILE = {
    "materialization": "incremental",
    "partition_by": "taken_at",
    "columns": [{"name": "taken_at", "tests": ["not_null", "unique"]}],
}
_READINGS = (
    "select taken_at from range(timestamptz '{{ PartitionStart }}', timestamptz '{{ PartitionEnd }}', "
    f"interval {60 // _ROWS_AN_HOUR} minute) t(taken_at)"
)
_DEFINITIONS = 'from teal_dagster import teal_definitions\n\ndefs = teal_definitions(".")\n'
_COUNTED = f"""
select count(distinct partition) from event_logs, json_tree(event) as entry
where dagster_event_type = 'ASSET_MATERIALIZATION' and case when entry.type = 'object'
    then entry.value ->> 'label' = 'dagster/partition_row_count'
    and entry.value ->> '$.entry_data.value' = {_ROWS_AN_HOUR} end
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--hours", type=options.at_least(2), default=2628, help="partitions at the smaller size")


def main(args: Namespace) -> None:
    commands = {
        f"{OURS} run": our_command("run"),
        "dagster job execute": [
            sys.executable,
            *["-m", "dagster", "job", "execute", "-f", "definitions.py", "-j", "bench"],
        ],
    }
    rows = []
    for name, command in commands.items():
        for hours in (args.hours, args.hours * 10):
            progress(f"{name}, {hours:,} partitions")
            with TemporaryDirectory(prefix="teal-bench-") as temporary:
                rows.append([name, f"{hours:,}", *_measure(Path(temporary), command, hours)])
    print(
        "One hourly model with two tests, and a table that reads it, on Dagster's stock SQLite history: one run each. "
        "Every partition was recorded with its row count.",
        table(["Command", "Partitions", "First (s)", "CPU (s)", "History (MB)", "Later (s)", "CPU (s)"], rows),
        machine(),
        sep="\n\n",
    )


def _measure(folder: Path, command: Command, hours: int) -> list[str]:
    write_files(folder, _files(hours).items())
    first = _run(folder, command)
    size = sum(file.stat().st_size for file in (folder / "home" / "history").rglob("*.db*"))
    with closing(sqlite3.connect(folder / "home/history/runs/index.db")) as events:
        if (recorded := events.execute(_COUNTED).fetchone()[0]) < hours:
            raise BenchmarkError(f"only {recorded:,} of {hours:,} partitions were recorded with their row count")
    return [*first, f"{size / 1e6:.1f}", *_run(folder, command)]


def _run(folder: Path, command: Command) -> list[str]:
    before = _cpu_seconds()
    seconds = timed(lambda: execute(command, folder, {"DAGSTER_HOME": str(folder / "home")}))
    return [f"{seconds:.1f}", f"{_cpu_seconds() - before:.1f}"]


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _files(hours: int) -> dict[str, str]:
    partitions = {"every": "hour", "start": f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%d %H:00}"}
    connection = {"name": "default", "type": "duckdb", "config": {"path": "store.duckdb"}}
    profile = {"name": "bench", "partitions": partitions, "models": {"stages": [{"name": "dds"}]}}
    return {
        "config.yaml": yaml.safe_dump({"connections": [connection]}),
        "profile.yaml": yaml.safe_dump(profile),
        "definitions.py": _DEFINITIONS,
        "home/dagster.yaml": "telemetry:\n  enabled: false\n",
        "assets/models/dds/readings.sql": teal.header(yaml.safe_dump(_PROFILE)) + _READINGS,
        "assets/models/dds/total.sql": f"select count(*) as readings from {ref('dds.readings')}",
    }
