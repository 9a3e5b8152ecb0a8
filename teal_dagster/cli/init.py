from __future__ import annotations

from pathlib import Path

import click

from teal_dagster.cli.options import location_options


@click.command("init")
@location_options
def init_command(project_path: Path, config_file: str) -> None:
    """Write a starter project. Never overwrites a file."""
    from teal_dagster.operations.authoring.scaffold import write_starter

    for name in write_starter(project_path.resolve(), config_file):
        click.echo(f"wrote {name}")
    click.echo("Build it with `teal-dagster run`, or open it with `teal-dagster ui`.")
