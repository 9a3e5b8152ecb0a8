"""`prune`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import confirm, notify, open_run, with_project, yes_option
from teal_dagster.cli.tables import table_lines

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("prune")
@click.argument("names", nargs=-1)
@yes_option
@with_project
def prune_command(project: Project, names: tuple[str, ...], yes: bool) -> None:
    """Drop what this project built and no longer has. Asks first."""
    from teal_dagster.operations.prune import chosen, drop_leftovers, find_leftovers

    # Two runs, so that no database is held while the user makes up their mind.
    with open_run(project) as run:
        found = find_leftovers(run, notify)
    dropping = chosen(project, found, names)
    if not found:
        click.echo("There is nothing to prune.")
        return
    rows = [
        [one.name, one.kind, one.connection, "drop" if one in dropping else f"keep unless named: {one.doubt}"]
        for one in (dropping if names else found)
    ]
    click.echo("\n".join(table_lines(["name", "kind", "connection", "action"], rows)))
    if dropping:
        confirm(f"Drop {', '.join(one.name for one in dropping)}", yes)
        with open_run(project) as run:
            for one in drop_leftovers(run, dropping, notify):
                click.echo(f"Dropped {'the record of ' * (one.kind == 'record only')}{one.name}.")
