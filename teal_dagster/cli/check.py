from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import click

from teal_dagster.cli.options import notify, open_run, print_warnings, task_options, with_project

if TYPE_CHECKING:
    from teal_dagster.project.project import Project


@click.command("check")
@click.option("--connections", is_flag=True, help="Try each connection, and check what needs its database.")
@task_options
@with_project
def check_command(
    project: Project, connections: bool, task_name: str, input_data: str, variables: Mapping[str, str]
) -> None:
    """Find mistakes, wrong columns and types among them. Builds and writes nothing."""
    check(project, project.models, connect=connections, task_name=task_name, input_data=input_data, variables=variables)


def check(
    project: Project,
    names: Collection[str],
    *,
    connect: bool = False,
    task_name: str = "",
    input_data: str = "",
    variables: Mapping[str, str] | None = None,
) -> None:
    from teal_dagster.loader.unit_tests import read_unit_tests
    from teal_dagster.operations.check import Binder

    print_warnings(project)
    for suggestion in project.suggestions:
        notify(f"suggestion: {suggestion}")
    with open_run(project.production, task_name, input_data, variables) as run:
        report = Binder(run, notify, connect=connect).check(names)
    for name, why in report.unchecked.items():
        click.echo(f"not checked: {name}: {why}")
    read_unit_tests(project, report.findings)
    report.findings.raise_errors()
    total = report.checked + len(report.unchecked)
    click.echo(f"No mistakes. Checked the SQL of {report.checked} of {total} models and tests.")
