"""Chooses the models and tests that `run` and `test` launch."""

from __future__ import annotations

from collections.abc import Sequence

from teal_dagster.engine.launching import LaunchRequest
from teal_dagster.engine.materialize.refresh import WINDOW_REFUSAL, check_refresh
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.task import command_task
from teal_dagster.errors import UsageError
from teal_dagster.operations.changes import changed_and_after
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.project.selection import select


def choose_run(
    project: Project,
    selections: Sequence[str],
    exclusions: Sequence[str],
    notify: Notify,
    *,
    full_refresh: bool,
    with_tests: bool,
    changed: bool,
    partition: str,
    ephemeral: bool,
) -> LaunchRequest:
    if full_refresh and not selections:
        raise UsageError("--full-refresh discards history, so it needs --select. For every model, write --select '*'.")
    models = _models(project, selections, exclusions)
    if partition and not project.partitions:
        raise UsageError("--partition needs 'partitions' in profile.yaml.")
    if partition and full_refresh:
        raise UsageError(WINDOW_REFUSAL)
    refreshed = [model.name for model in models if full_refresh]
    if changed:
        with Run(project, command_task(project)) as run:
            models = changed_and_after(run, models, notify, results_are_stored=not ephemeral)
    names = {model.name for model in models}
    for model in models if full_refresh else ():
        check_refresh(project, model, names)
    checks = [check for check in project.checks if with_tests and check.model in names]
    return LaunchRequest(models, checks, full_refresh=refreshed, partition=partition, ephemeral=ephemeral)


def choose_tests(project: Project, selections: Sequence[str], exclusions: Sequence[str]) -> LaunchRequest:
    """A term names a test, or else selects the models whose tests are meant."""
    tests = {check.name for check in project.checks} - project.models.keys()
    of_models = [term for term in selections if term not in tests]
    models = _models(project, of_models, list(set(exclusions) - tests)) if of_models or not selections else []
    names, named, left_out = {model.name for model in models}, tests & set(selections), tests & set(exclusions)
    wanted = (check for check in project.checks if check.model in names or check.name in named)
    return LaunchRequest([], [check for check in wanted if check.name not in left_out])


def _models(project: Project, selections: Sequence[str], exclusions: Sequence[str]) -> list[Model]:
    names = select(project, selections or ["*"]) - select(project, exclusions)
    if not names:
        raise UsageError("--exclude leaves no model to run.")
    return [model for name, model in project.models.items() if name in names]
