"""`drop` and `truncate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from teal_dagster.cli.history import has_history
from teal_dagster.cli.options import confirm, notify, open_run, together, with_project, yes_option
from teal_dagster.errors import TealError

if TYPE_CHECKING:
    from teal_dagster.project.project import Project

_options = together(click.argument("name"), yes_option, with_project)


@click.command("drop")
@_options
def drop_command(project: Project, name: str, yes: bool) -> None:
    """Drop a model's table or view. Asks first."""
    _remove(project, name, yes, "Drop", "Dropped")


@click.command("truncate")
@_options
def truncate_command(project: Project, name: str, yes: bool) -> None:
    """Delete all rows of a model's table. Asks first."""
    _remove(project, name, yes, "Truncate", "Truncated")


def _remove(project: Project, name: str, yes: bool, verb: str, done: str) -> None:
    from teal_dagster.operations.remove import remove

    model = project.model(name)
    confirm(f"{verb} {name} ({model.kind}) on '{model.connection}'", yes)
    is_recorded = has_history(project)
    with open_run(project) as run:
        found = remove(run, model, notify, rows_only=verb == "Truncate")
    click.echo(f"{done} {name}." if found else f"{name} does not exist.")
    # Also if it was not found, so that a second try mends the history.
    if is_recorded:
        from teal_dagster.dagster_ext.history import forget_builds

        try:
            forget_builds(project, model, notify, is_empty=found and verb == "Truncate")
        except TealError as error:
            raise TealError(
                f"Dagster still shows {name} as built. Mend this and {verb.lower()} it again: {error}"
            ) from None
