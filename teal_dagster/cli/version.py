from __future__ import annotations

from importlib.metadata import version

import click

from teal_dagster.cli.options import location_options


@click.command("version")
@location_options
def version_command(**_: object) -> None:
    """Print the versions of teal-dagster and of what it runs on."""
    click.echo(f"teal-dagster {version('teal-dagster')} (Dagster {version('dagster')}, DuckDB {version('duckdb')})")
