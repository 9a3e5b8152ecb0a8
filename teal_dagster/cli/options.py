"""The options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from teal_dagster.project.model import Project

Command = Callable[..., Any]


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
        from teal_dagster.project.loader import load_project

        return command(load_project(project_path, config_file=config_file), **options)

    return loading


def print_warnings(project: Project) -> None:
    for warning in project.warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {warning}", err=True)


def notify(message: str) -> None:
    click.echo(message, err=True)
