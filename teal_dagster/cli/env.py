"""`env list` and `env drop`."""

from __future__ import annotations

from datetime import timedelta
from pathlib import Path

import click

from teal_dagster.cli.options import confirm, location_options, notify, yes_option
from teal_dagster.cli.tables import table_lines
from teal_dagster.errors import UsageError
from teal_dagster.project.durations import parse_duration


@click.group("env")
def env_command() -> None:
    """List or drop environments."""


@env_command.command("list")
@location_options
def list_command(project_path: Path, config_file: str) -> None:
    """Show each environment, with the time since its last build and its models."""
    from teal_dagster.loader.load import load_project
    from teal_dagster.operations.environments import list_environments

    found = list_environments(load_project(project_path, config_file=config_file), notify)
    rows = [[one.name, _rounded(one.age), ", ".join(one.models)] for one in found]
    click.echo("\n".join(table_lines(["environment", "age", "models"], rows)) if rows else "There is no environment.")


@env_command.command("drop")
@click.argument("name", required=False)
@click.option("--older-than", metavar="AGE", help="Drop those that nothing was built in for so long, such as 7d.")
@yes_option
@location_options
def drop_command(project_path: Path, config_file: str, name: str | None, older_than: str | None, yes: bool) -> None:
    """Drop what this project built in an environment. Asks first."""
    from teal_dagster.loader.load import load_project
    from teal_dagster.operations.environments import drop_environment, list_environments
    from teal_dagster.project.environments import checked_env_name

    if (name is None) == (older_than is None):
        raise UsageError("Name an environment, or give --older-than.")
    limit = parse_duration(older_than) if older_than is not None else None
    wanted = name is not None and checked_env_name(name)
    project = load_project(project_path, config_file=config_file)
    found = [
        one
        for one in list_environments(project, notify)
        if one.name == wanted or (limit is not None and one.age and one.age > limit)
    ]
    if not found:
        click.echo(f"There is no environment '{name}'." if name else "No environment is that old.")
        return
    listed = ", ".join(f"{one.name} ({len(one.models)} model{'s' * (len(one.models) != 1)})" for one in found)
    confirm(f"Drop {listed}", yes)
    for one in found:
        drop_environment(project, one.name, notify)
        click.echo(f"Dropped the environment {one.name}.")


def _rounded(age: timedelta | None) -> str:
    if age is None:
        return "unbuilt"
    minutes = max(int(age.total_seconds()) // 60, 0)
    return f"{age.days}d" if age.days > 0 else f"{minutes // 60}h" if minutes >= 60 else f"{minutes}m"
