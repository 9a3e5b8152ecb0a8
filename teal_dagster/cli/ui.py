from __future__ import annotations

import signal
from contextlib import suppress
from pathlib import Path

import click

from teal_dagster.cli.options import LEVELS, env_option, location_options, print_error, print_warnings
from teal_dagster.errors import TealError


@click.command("ui")
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The UI has no login, so mind who can reach it.")
@click.option("--log-level", type=click.Choice(list(LEVELS), case_sensitive=False), default="warn", show_default=True)
@location_options
@env_option
def ui_command(project_path: Path, config_file: str, port: int, host: str, log_level: str, env: str | None) -> None:
    """Open the project in Dagster's UI, and reload it when a file changes."""
    from teal_dagster.dagster_ext.dev_server import STOP_SIGNALS, DevServer
    from teal_dagster.loader.files import project_root
    from teal_dagster.loader.load import load_project
    from teal_dagster.project.environments import checked_env_name, in_environment

    def report() -> str | None:
        """Return the project's name, if it loads."""
        try:
            project = in_environment(load_project(root, config_file=config_file), env)
        except TealError as error:
            print_error(error)
            return None
        print_warnings(project)
        click.echo(f"Loaded {len(project.built)} models and {len(project.checks)} tests.")
        return project.name

    root = project_root(project_path)
    for stop in STOP_SIGNALS:
        under_nohup = stop == signal.SIGHUP and signal.getsignal(stop) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(stop, signal.default_int_handler)
    name = "" if env is None else checked_env_name(env)
    with suppress(KeyboardInterrupt), DevServer(root, config_file, host, port, LEVELS[log_level], name) as server:
        if env:
            click.echo(f"Environment: {env}")
        click.echo(f"Serving on {server.url}; stop with Ctrl-C.")
        report()
        for _ in server.changes():
            server.reload(report())
