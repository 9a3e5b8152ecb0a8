"""`run` and `test`."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from teal_dagster.cli.options import LEVELS, notify, select_option, task_options, together, with_project
from teal_dagster.errors import UsageError

if TYPE_CHECKING:
    from teal_dagster.cli.report import Report
    from teal_dagster.engine.launching import LaunchRequest
    from teal_dagster.project.project import Project

_RETRY_OPTIONS = ("log_level", "log_output", "threads", "fail_fast")
_launch_options = together(
    select_option,
    click.option("--exclude", multiple=True, metavar="MODELS", help="Leave these out. May be repeated."),
    task_options,
    click.option("--threads", type=click.IntRange(min=1), help="Steps at a time.  [default: cores, else at least 4]"),
    click.option("--fail-fast", is_flag=True, help="Start nothing more once a model or a test has failed."),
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
@click.option("--changed", is_flag=True, help="Skip the models and tests that are up to date.")
@click.option("--retry", is_flag=True, help="Run what the last run left undone, with its task and window.")
@click.option("--partition", default="", metavar="KEY|FROM..TO", help="The window.  [default: what is due]")
@_launch_options
def run_command(
    project: Project,
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    full_refresh: bool,
    with_tests: bool,
    changed: bool,
    partition: str,
    retry: bool,
    **rest: Any,
) -> None:
    """Build and test the models through Dagster.

    Exits with 0 on success, 1 if a model failed, 2 for a bad project or usage, and 3 if only tests failed.
    """
    from teal_dagster.engine.task import command_task
    from teal_dagster.operations.choose import choose_run

    if retry:
        _launch(project, _left_undone(project), **{key: rest[key] for key in _RETRY_OPTIONS})
    request = choose_run(
        project,
        select,
        exclude,
        full_refresh=full_refresh,
        with_tests=with_tests,
        changed=changed,
        partition=partition,
        task=command_task(project, rest["task_name"], rest["input_data"], rest["variables"]),
        notify=notify,
    )
    _launch(project, request, **rest)


def _left_undone(project: Project) -> LaunchRequest:
    from teal_dagster.dagster_ext.last_run import request_for_retry

    context, allowed = click.get_current_context(), {*_RETRY_OPTIONS, "retry", "project_path", "config_file", "env"}
    for option in context.command.params:
        if (
            option.name not in allowed
            and context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        ):
            raise UsageError(f"--retry takes what it runs from the last run, so it cannot go with {option.opts[-1]}.")
    return request_for_retry(project, notify)


@click.command("test")
@click.option("--unit", is_flag=True, help="Run the unit tests instead, which need nothing built.")
@_launch_options
def test_command(project: Project, select: tuple[str, ...], exclude: tuple[str, ...], **rest: Any) -> None:
    """Run the tests alone, on the rows that are stored. --select also takes a test's name."""
    if rest.pop("unit"):
        from teal_dagster.cli.unit_tests import test_units

        test_units(project, select, exclude, rest)
    from teal_dagster.operations.choose import choose_tests

    _launch(project, choose_tests(project, select, exclude), **rest)


def _launch(
    project: Project, request: LaunchRequest, log_level: str, log_output: str, threads: int | None, **options: Any
) -> None:
    from teal_dagster.engine.launching import StepResult
    from teal_dagster.engine.task import command_task

    request = replace(request, threads=threads or 0, **options)
    # A bad value is refused before Dagster is imported.
    command_task(project, request.task_name, request.input_data, request.variables)
    if request.changed:
        from teal_dagster.operations.choose import without_unchanged

        request = without_unchanged(project, request, notify)
    # Dagster stops a run cleanly on SIGINT; a container or a scheduler sends SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with _open_report(request, LEVELS[log_level], as_json=log_output == "json") as report:
        if project.env:
            report.logged(logging.INFO, f"Environment: {project.env}")
        for warning in (*project.warnings, *request.notes):
            report.logged(logging.WARNING, str(warning))
        for node in request.unchanged:
            report.finished(StepResult(node, "unchanged"))
        succeeded = True
        if request.models or request.checks:
            from teal_dagster.dagster_ext.launch import launch

            succeeded = launch(project, request, report)
        status = report.summarize(succeeded, project.env)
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
