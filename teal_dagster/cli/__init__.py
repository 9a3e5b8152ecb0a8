"""The `teal-dagster` command. Each subcommand imports what it needs only when it runs."""

from __future__ import annotations

from typing import Any

import click

from teal_dagster.cli.check import check_command
from teal_dagster.cli.compile import compile_command
from teal_dagster.cli.diff import diff_command
from teal_dagster.cli.env import env_command
from teal_dagster.cli.explain import explain_command
from teal_dagster.cli.gen import clean_command, gen_command
from teal_dagster.cli.history import history_command
from teal_dagster.cli.init import init_command
from teal_dagster.cli.options import print_error
from teal_dagster.cli.prune import prune_command
from teal_dagster.cli.remove import drop_command, truncate_command
from teal_dagster.cli.run import run_command, test_command
from teal_dagster.cli.show import show_command
from teal_dagster.cli.ui import ui_command
from teal_dagster.cli.version import version_command
from teal_dagster.errors import TealError, UsageError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TealError, OSError) as error:
            print_error(error)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(
    cls=_Commands,
    commands=[
        init_command,
        run_command,
        test_command,
        compile_command,
        check_command,
        explain_command,
        show_command,
        diff_command,
        env_command,
        drop_command,
        truncate_command,
        prune_command,
        ui_command,
        history_command,
        gen_command,
        clean_command,
        version_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
def main() -> None:
    """Run a Teal project on Dagster."""
