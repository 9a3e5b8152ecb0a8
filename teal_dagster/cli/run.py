"""`run` and `test`."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from teal_dagster.cli.options import LEVELS, notify, open_run, select_option, task_options, together, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.cli.report import Report
    from teal_dagster.engine.launching import LaunchRequest
    from teal_dagster.project.checks import Check
    from teal_dagster.project.model import Model
    from teal_dagster.project.project import Project

_launch_options = together(
    select_option,
    click.option("--exclude", multiple=True, metavar="MODELS", help="Leave these out. May be repeated."),
    task_options,
    click.option("--threads", type=click.IntRange(min=1), help="Steps at a time.  [default: cores, else at least 4]"),
    click.option("--ephemeral", is_flag=True, help="Keep no history and write no .teal/ folder."),
    click.option("--log-level", type=click.Choice(list(LEVELS), case_sensitive=False), default="info"),
    click.option("--log-output", type=click.Choice(["raw", "json"], case_sensitive=False), default="raw"),
    with_project,
)


@click.command("run")
@click.option("--full-refresh", is_flag=True, help="Build the selected incremental models from nothing.")
@click.option(
    "--with-tests", type=bool, is_flag=False, flag_value=True, default=True, help="--with-tests=false skips the tests."
)
@click.option("--changed", is_flag=True, help="Only models that are missing or were edited, and their descendants.")
@click.option("--partition", default="", metavar="KEY|FROM..TO", help="The window.  [default: what is due]")
@_launch_options
def run_command(
    project: Project,
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    full_refresh: bool,
    with_tests: bool,
    changed: bool,
    **rest: Any,
) -> None:
    """Build and test the models through Dagster.

    Exits with 0 on success, 1 if a model failed, 2 for a bad project or usage, and 3 if only tests failed.
    """
    from teal_dagster.engine.materialize.refresh import WINDOW_REFUSAL, check_refresh

    if full_refresh and not select:
        raise UsageError("--full-refresh discards history, so it needs --select. For every model, write --select '*'.")
    models = _chosen(project, select, exclude)
    if rest["partition"] and not project.partitions:
        raise UsageError("--partition needs 'partitions' in profile.yaml.")
    if rest["partition"] and full_refresh:
        raise UsageError(WINDOW_REFUSAL)
    refreshed = [model.name for model in models if full_refresh]
    if changed:
        models = _changed(project, models, rest["ephemeral"])
    checks = _checks_on(project, models) if with_tests else []
    in_run = {model.name for model in models}
    for model in models if full_refresh else ():
        check_refresh(project, model, in_run)
    _launch(project, models, checks, full_refresh=refreshed, **rest)


@click.command("test")
@_launch_options
def test_command(project: Project, select: tuple[str, ...], exclude: tuple[str, ...], **rest: Any) -> None:
    """Run the tests alone, on the rows that are stored. --select also takes a test's name."""
    tests = {check.name for check in project.checks} - project.models.keys()
    of_models = tuple(term for term in select if term not in tests)
    models = _chosen(project, of_models, tuple(set(exclude) - tests)) if of_models or not select else []
    wanted = {*_checks_on(project, models), *(check for check in project.checks if check.name in tests & set(select))}
    left_out = tests & set(exclude)
    _launch(project, [], [check for check in project.checks if check in wanted and check.name not in left_out], **rest)


def _chosen(project: Project, selections: tuple[str, ...], exclusions: tuple[str, ...]) -> list[Model]:
    from teal_dagster.project.selection import select

    names = select(project, selections or ["*"]) - select(project, exclusions)
    if not names:
        raise UsageError("--exclude leaves no model to run.")
    return [model for name, model in project.models.items() if name in names]


def _changed(project: Project, models: list[Model], ephemeral: bool) -> list[Model]:
    from teal_dagster.operations.changes import changed_and_after

    with open_run(project) as run:
        return changed_and_after(run, models, notify, results_are_kept=not ephemeral)


def _checks_on(project: Project, models: list[Model]) -> list[Check]:
    names = {model.name for model in models}
    return [check for check in project.checks if check.model in names]


def _launch(
    project: Project,
    models: list[Model],
    checks: list[Check],
    log_level: str,
    log_output: str,
    threads: int | None,
    **options: Any,
) -> None:
    from teal_dagster.engine.launching import LaunchRequest
    from teal_dagster.engine.task import parse_input

    request = LaunchRequest(models, checks, threads=threads or 0, **options)
    parse_input(request.input_data)
    # Dagster stops a run cleanly on SIGINT; a container or a scheduler sends SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with _open_report(request, LEVELS[log_level], as_json=log_output == "json") as report:
        for warning in project.warnings:
            report.logged(logging.WARNING, str(warning))
        succeeded = True
        if models or checks:
            from teal_dagster.dagster_ext.launch import launch

            succeeded = launch(project, request, report)
        status = report.summarize(succeeded)
    sys.exit(status)


@contextmanager
def _open_report(request: LaunchRequest, level: int, *, as_json: bool) -> Iterator[Report]:
    from teal_dagster.cli.report import JsonReport, Report

    if as_json:
        yield JsonReport(request, level)
    elif sys.stdout.isatty() and level <= logging.INFO:
        from teal_dagster.cli.live import LiveReport

        with LiveReport(request, level).shown() as report:
            yield report
    else:
        yield Report(request, level)
