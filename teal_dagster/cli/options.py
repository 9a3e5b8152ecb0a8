"""The options that several commands share."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from teal_dagster.engine import advice
from teal_dagster.errors import ProjectError, UsageError
from teal_dagster.secrets import mask

if TYPE_CHECKING:
    from teal_dagster.engine.run import Run
    from teal_dagster.project.checks import Check
    from teal_dagster.project.model import Model
    from teal_dagster.project.project import Project

Command = Callable[..., Any]
# Teal's names.
LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "fatal": logging.CRITICAL,
    "panic": logging.CRITICAL,
}


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _named_values(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("Write name=value.")
    return dict(pair.split("=", 1) for pair in pairs)


location_options = together(
    click.option("--project-path", type=Path, default=".", metavar="DIR", help="The project's folder.  [default: .]"),
    click.option("--config-file", default="config.yaml", metavar="FILE", help="The connections, in that folder."),
)
task_options = together(
    click.option("--task-name", default="", help="TaskID in templates.  [default: <project>_<unix time>]"),
    click.option("--input-data", default="", metavar="JSON", help="Input in templates."),
    click.option(
        "--var",
        "variables",
        multiple=True,
        callback=_named_values,
        metavar="NAME=VALUE",
        help="Set a variable. May be repeated.",
    ),
)
env_option = click.option(
    "--env", envvar="TEAL_ENV", show_envvar=True, metavar="NAME", help="Work in this environment, not in production."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
select_option = click.option(
    "-s", "--select", multiple=True, metavar="MODELS", help="stage.model, stage.*, *, tag:x, +x or x+. May be repeated."
)


def with_project(command: Command) -> Command:
    """Give a command the loaded project in place of the options that locate it."""

    @location_options
    @env_option
    @functools.wraps(command)
    def loading(project_path: Path, config_file: str, env: str | None, **options: Any) -> Any:
        from teal_dagster.loader.load import load_project
        from teal_dagster.project.environments import in_environment

        project = in_environment(load_project(project_path, config_file=config_file), env)
        # A run says so in its report.
        if env and "log_output" not in options:
            notify(f"Environment: {env}")
        with advice.for_terminal():
            return command(project, **options)

    return loading


def open_run(
    project: Project,
    task_name: str = "",
    input_data: str = "",
    variables: Mapping[str, object] | None = None,
    reading: Collection[Model | Check] = (),
) -> Run:
    """Return a run for a command that needs no Dagster. In an environment, `reading` may then be production's."""
    from teal_dagster.engine.environments import placed_for
    from teal_dagster.engine.run import Run
    from teal_dagster.engine.task import command_task

    task = command_task(project, task_name, input_data, variables)
    return Run(placed_for(project, task, reading, notify) if reading else project, task)


def confirm(action: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"There is no terminal to ask on. To {action[0].lower()}{action[1:]}, add --yes.")
    click.confirm(f"{action}? The rows cannot be brought back.", abort=True)


def print_error(error: Exception) -> None:
    for problem in error.problems if isinstance(error, ProjectError) else [error]:
        click.echo(f"{click.style('error:', fg='red', bold=True)} {mask(str(problem))}", err=True)


def print_warnings(project: Project) -> None:
    for warning in project.warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {warning}", err=True)


def notify(message: str) -> None:
    click.echo(message, err=True)
