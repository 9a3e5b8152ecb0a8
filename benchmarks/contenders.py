"""Each tool, set up to build the generated project from nothing."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.generator import DATABASE, Model, dbt, plain_sql, teal, write_files
from benchmarks.process import execute
from benchmarks.project import OURS, our_command
from benchmarks.timing import Contender

_RUN_SCRIPT = "import sys, duckdb; duckdb.connect(sys.argv[1]).execute(open(sys.argv[2]).read()).fetchall()"


def ours(folder: Path, models: list[Model], threads: int) -> Contender:
    write_files(folder, teal.files(models))
    command = our_command("run", "--threads", str(threads))
    return Contender(OURS, folder, command, partial(_reset, folder, ".teal"))


def parsed_dbt_project(folder: Path, models: list[Model], scripts: Path, **settings: str) -> dict[str, str]:
    """Write the project and its manifest, and return the environment for its commands."""
    write_files(folder, dbt.files(models))
    # dagster-dbt looks for dbt on the PATH.
    env = {"PATH": f"{scripts}{os.pathsep}{os.environ.get('PATH', os.defpath)}", **settings}
    execute([scripts / "dbt", "parse"], folder, env)
    return env


def dagster_dbt(folder: Path, models: list[Model], threads: int, scripts: Path, *, metadata: bool) -> Contender:
    home = folder / "dagster_home"
    settings = {"DAGSTER_HOME": str(home), "BENCH_THREADS": str(threads), "BENCH_METADATA": "1" if metadata else ""}
    # Parsed untimed, because a deployment ships its manifest ready made.
    env = parsed_dbt_project(folder, models, scripts, **settings)

    def reset() -> None:
        _reset(folder, home.name)
        write_files(home, [("dagster.yaml", "telemetry:\n  enabled: false\n")])

    name = "dagster-dbt with row counts and columns" if metadata else "dagster-dbt"
    arguments = ["asset", "materialize", "-f", "definitions.py", "--select", "*"]
    return Contender(name, folder, [scripts / "dagster", *arguments], reset, env)


def plain_duckdb(folder: Path, models: list[Model]) -> Contender:
    write_files(folder, plain_sql.files(models))
    command = [sys.executable, "-c", _RUN_SCRIPT, DATABASE, plain_sql.SCRIPT]
    return Contender("DuckDB alone", folder, command, partial(_reset, folder))


def _reset(folder: Path, *state: str) -> None:
    """Remove the database and the named folders, so that the next run is a first build."""
    store = (folder / DATABASE).parent
    for path in (store, *(folder / name for name in state)):
        if path.exists():
            shutil.rmtree(path)
    store.mkdir()
