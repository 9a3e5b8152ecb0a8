"""The options that several commands share."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from teal_dagster.engine import advice
from teal_dagster.errors import ProjectError
from teal_dagster.secrets import mask

if TYPE_CHECKING:
    from teal_dagster.engine.run import Run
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


location_options = together(
    click.option("--project-path", type=Path, default=".", metavar="DIR", help="The project's folder.  [default: .]"),
    click.option("--config-file", default="config.yaml", metavar="FILE", help="The connections, in that folder."),
)
task_options = together(
    click.option("--task-name", default="", help="TaskID in templates.  [default: <project>_<unix time>]"),
    click.option("--input-data", default="", metavar="JSON", help="Input in templates."),
)
select_option = click.option(
    "-s", "--select", multiple=True, metavar="MODELS", help="stage.model, stage.*, *, tag:x, +x or x+. May be repeated."
)


def with_project(command: Command) -> Command:
    """Give a command the loaded project in place of the options that locate it."""

    @location_options
    @functools.wraps(command)
    def loading(project_path: Path, config_file: str, **options: Any) -> Any:
        from teal_dagster.loader.load import load_project

        with advice.for_terminal():
            return command(load_project(project_path, config_file=config_file), **options)

    return loading


def open_run(project: Project, task_name: str = "", input_data: str = "") -> Run:
    """Return a run for a command that needs no Dagster."""
    from teal_dagster.engine.run import Run
    from teal_dagster.engine.task import command_task

    return Run(project, command_task(project, task_name, input_data))


def print_error(error: Exception) -> None:
    for problem in error.problems if isinstance(error, ProjectError) else [error]:
        click.echo(f"{click.style('error:', fg='red', bold=True)} {mask(str(problem))}", err=True)


def print_warnings(project: Project) -> None:
    for warning in project.warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {warning}", err=True)


def notify(message: str) -> None:
    click.echo(message, err=True)
