"""Each tool, set up to build the generated project from nothing."""

import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.generator import DATABASE, Model, dbt, plain_sql, teal, write_files
from benchmarks.process import execute
from benchmarks.project import OURS, our_command
from benchmarks.timing import Contender

_HOME = "dagster_home"
_MATERIALIZE = """
import dagster as dg
from definitions import defs
dg.materialize([*defs.assets, *defs.asset_checks], resources=defs.resources, instance=dg.DagsterInstance.get())
"""
_RUN_SCRIPT = "import sys, duckdb; duckdb.connect(sys.argv[1]).execute(open(sys.argv[2]).read()).fetchall()"


def ours(folder: Path, models: list[Model], threads: int) -> Contender:
    write_files(folder, teal.files(models))
    command = our_command("run", "--threads", str(threads))
    return Contender(OURS, folder, command, partial(_reset, folder, ".teal"))


def ours_on_stock_storage(folder: Path, models: list[Model], threads: int) -> Contender:
    """With a DAGSTER_HOME like the peer's."""
    contender = ours(folder, models, threads)
    return replace(contender, name=f"{OURS} on stock storage", reset=partial(_new_home, folder), env=_home(folder))


def our_interfaces(folder: Path, models: list[Model]) -> list[Contender]:
    """The same build through each way of starting it, with history on disk."""
    write_files(folder, teal.files(models))
    commands = {
        f"{OURS} run": our_command("run"),
        "dagster job execute": [
            sys.executable,
            "-m",
            "dagster",
            "job",
            "execute",
            "-f",
            "definitions.py",
            "-j",
            "bench",
        ],
        "dagster.materialize()": [sys.executable, "-c", _MATERIALIZE],
    }
    return [
        Contender(name, folder, command, partial(_new_home, folder), _home(folder))
        for name, command in commands.items()
    ]


def _home(folder: Path) -> dict[str, str]:
    return {"DAGSTER_HOME": str(folder / _HOME)}


def _new_home(folder: Path) -> None:
    _reset(folder, _HOME)
    write_files(folder / _HOME, [("dagster.yaml", "telemetry:\n  enabled: false\n")])


def parsed_dbt_project(folder: Path, models: list[Model], scripts: Path, **settings: str) -> dict[str, str]:
    """Write the project and its manifest, and return the environment for its commands."""
    write_files(folder, dbt.files(models))
    # dagster-dbt looks for dbt on the PATH.
    env = {"PATH": f"{scripts}{os.pathsep}{os.environ.get('PATH', os.defpath)}", **settings}
    execute([scripts / "dbt", "parse"], folder, env)
    return env


def dagster_dbt(folder: Path, models: list[Model], threads: int, scripts: Path, *, metadata: bool) -> Contender:
    settings = {**_home(folder), "BENCH_THREADS": str(threads), "BENCH_METADATA": "1" if metadata else ""}
    # Parsed untimed, because a deployment ships its manifest ready made.
    env = parsed_dbt_project(folder, models, scripts, **settings)

    name = "dagster-dbt with row counts and columns" if metadata else "dagster-dbt"
    arguments = ["asset", "materialize", "-f", "definitions.py", "--select", "*"]
    return Contender(name, folder, [scripts / "dagster", *arguments], partial(_new_home, folder), env)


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
