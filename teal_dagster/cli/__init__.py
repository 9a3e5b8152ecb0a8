"""The `teal-dagster` command. Each subcommand imports what it needs only when it runs."""

from __future__ import annotations

from typing import Any

import click

from teal_dagster.cli.compile import compile_command
from teal_dagster.cli.run import run_command, test_command
from teal_dagster.cli.version import version_command
from teal_dagster.errors import ProjectError, TealError, UsageError
from teal_dagster.project.secrets import mask


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TealError as error:
            for problem in error.problems if isinstance(error, ProjectError) else [error]:
                click.echo(f"{click.style('error:', fg='red', bold=True)} {mask(str(problem))}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(
    cls=_Commands,
    commands=[run_command, test_command, compile_command, version_command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
def main() -> None:
    """Run a Teal project on Dagster."""
