"""Each tool, set up to build the generated project from nothing."""

import os
import sys
from pathlib import Path

import yaml

from benchmarks.generator import DATABASE, Model, dbt, plain_sql, teal, write_files
from benchmarks.process import execute
from benchmarks.project import OURS, our_command
from benchmarks.sites import Site
from benchmarks.timing import Contender

LAUNCHERS = {"run": f"{OURS} run", "execute": "dagster job execute", "materialize": "dagster.materialize()"}
_MATERIALIZE = """
import dagster as dg
from definitions import defs
dg.materialize([*defs.assets, *defs.asset_checks], resources=defs.resources, instance=dg.DagsterInstance.get())
"""
_RUN_SCRIPT = "import sys, duckdb; duckdb.connect(sys.argv[1]).execute(open(sys.argv[2]).read()).fetchall()"


def write_our_project(site: Site, models: list[Model], threads: int, profile_keys: str = "") -> None:
    connection = {"name": "default", "type": site.database.type_name, "config": site.database.config()}
    config = yaml.safe_dump({"cores": threads, "connections": [connection]})
    write_files(site.folder, [*teal.files(models, profile_keys), ("config.yaml", config)])


def ours(site: Site, models: list[Model], threads: int, launcher: str = "run") -> Contender:
    write_our_project(site, models, threads)
    command = {
        "run": our_command("run"),
        "execute": [sys.executable, "-m", "dagster", "job", "execute", "-f", "definitions.py", "-j", "bench"],
        "materialize": [sys.executable, "-c", _MATERIALIZE],
    }[launcher]
    # With no DAGSTER_HOME, our command keeps its history in the project.
    env = {} if (launcher, site.history) == ("run", "own") else site.env
    return Contender(LAUNCHERS[launcher], site.folder, command, site.reset, env)


def parsed_dbt_project(
    folder: Path, models: list[Model], scripts: Path, postgres: dict[str, object] | None = None, **settings: str
) -> dict[str, str]:
    """Write the project and its manifest, and return the environment for its commands."""
    write_files(folder, dbt.files(models, postgres))
    # dagster-dbt looks for dbt on the PATH.
    env = {"PATH": f"{scripts}{os.pathsep}{os.environ.get('PATH', os.defpath)}", **settings}
    execute([scripts / "dbt", "parse"], folder, env)
    return env


def dagster_dbt(site: Site, models: list[Model], threads: int, scripts: Path, *, metadata: bool) -> Contender:
    settings = {**site.env, "BENCH_THREADS": str(threads), "BENCH_METADATA": "1" if metadata else ""}
    postgres = site.database.config() if site.warehouse == "postgres" else None
    # Parsed untimed, because a deployment ships its manifest ready made.
    env = parsed_dbt_project(site.folder, models, scripts, postgres, **settings)

    name = "dagster-dbt with row counts and columns" if metadata else "dagster-dbt"
    arguments = ["asset", "materialize", "-f", "definitions.py", "--select", "*"]
    return Contender(name, site.folder, [scripts / "dagster", *arguments], site.reset, env)


def plain_duckdb(site: Site, models: list[Model]) -> Contender:
    write_files(site.folder, plain_sql.files(models))
    command = [sys.executable, "-c", _RUN_SCRIPT, DATABASE, plain_sql.SCRIPT]
    return Contender("DuckDB alone", site.folder, command, site.reset)
