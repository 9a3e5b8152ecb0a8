"""`history prune`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, with_project

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.group("history")
def history_command() -> None:
    """Look after Dagster's history of runs."""


@history_command.command("prune")
@click.option("--older-than", required=True, metavar="AGE", help="Such as 30d, 12h or 2w, since the run ended.")
@click.option("--all-runs", is_flag=True, help="In DAGSTER_HOME, also prune the runs that are not this project's.")
@click.option("--dry-run", is_flag=True, help="Count the runs, and remove nothing.")
@with_project
def prune_command(project: Project, older_than: str, all_runs: bool, dry_run: bool) -> None:
    """Remove old runs, but keep the latest events of each asset, partition and check."""
    from teal_dagster.project.durations import parse_duration

    age = parse_duration(older_than)
    if not has_history(project):
        click.echo("There is no history to prune.")
        return
    from teal_dagster.dagster_ext.history import prune_history

    pruned = prune_history(project, age, notify, all_runs=all_runs, dry_run=dry_run)
    removed, kept = ("Would remove", "would keep") if dry_run else ("Removed", "kept")
    trimmed = f", and {kept} only what is still needed of {pruned.trimmed:,} more" if pruned.trimmed else ""
    click.echo(f"{removed} {pruned.removed:,} run{'s' * (pruned.removed != 1)}{trimmed}.")
    if pruned.compaction_waits:
        notify("A run is in progress, so the files that all runs share keep their size. Prune again to shrink them.")


def has_history(project: Project) -> bool:
    """Tell without importing Dagster, and without creating a history."""
    from teal_dagster.engine.folders import home_folder

    home = home_folder(project.root, create=False, env=project.env)
    return bool(os.environ.get("DAGSTER_HOME") and not project.env) or (home / "history").is_dir()
