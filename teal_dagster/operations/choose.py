"""Chooses the models and tests that `run` and `test` launch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from teal_dagster.engine.environments import Comparison, require_refs
from teal_dagster.engine.launching import LaunchRequest
from teal_dagster.engine.materialize.refresh import WINDOW_REFUSAL, check_refresh
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.task import Task, command_task
from teal_dagster.engine.transfer.upstreams import upstream_of
from teal_dagster.errors import UsageError
from teal_dagster.operations.changes import Changes, find_changes
from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.project.selection import checks_for, is_at, select


def choose_run(
    project: Project,
    selections: Sequence[str],
    exclusions: Sequence[str],
    *,
    full_refresh: bool = False,
    with_tests: bool = True,
    changed: bool = False,
    partition: str = "",
    task: Task | None = None,
    notify: Notify = lambda _: None,
) -> LaunchRequest:
    if full_refresh and not (selections or project.env):
        raise UsageError("--full-refresh discards history, so it needs --select. For every model, write --select '*'.")
    chosen = _models(project, selections, exclusions)
    models = [model for model in chosen if model.is_built]
    sources = {model.name for model in chosen if not model.is_built and (selections or not project.env)}
    notes: list[str] = []
    if project.env:
        comparison = Comparison(project, task or command_task(project), (model.name for model in models), notify)
        models, notes = _runnable(project, [one for one in models if selections or one.name in comparison.affected])
        building = [node for one in models for node in (one, *(project.checks_on[one.name] if with_tests else ()))]
        require_refs(comparison.placed({model.name for model in models}), building)
    if partition and not project.partitions:
        raise UsageError("--partition needs 'partitions' in profile.yaml.")
    if partition and full_refresh:
        raise UsageError(WINDOW_REFUSAL)
    names = {model.name for model in models}
    for model in models if full_refresh else ():
        check_refresh(project, model, names)
    checks = checks_for(project, names | sources) if with_tests else []
    if with_tests and (selections or exclusions or project.env):
        excluded = select(project, exclusions)
        further = (one for one in project.checks if one.model not in excluded and not names.isdisjoint(one.reads))
        wanted = {*checks, *further}
        missing = _unbuilt(project, task or command_task(project), wanted, names, notify)
        can_run = {
            one
            for one in wanted
            if missing.isdisjoint((one.model, *one.reads)) or (one.blocking and one.model in names)
        }
        notes += [
            f"{one.name} is left out, since it reads {min(missing.intersection(one.reads))}, which is not built."
            for one in checks
            if one not in can_run
        ]
        checks = [one for one in project.checks if one in can_run]
    refreshed = [model.name for model in models if full_refresh]
    return LaunchRequest(models, checks, full_refresh=refreshed, partition=partition, changed=changed, notes=notes)


def _unbuilt(project: Project, task: Task, checks: Iterable[Check], building: set[str], notify: Notify) -> set[str]:
    """Name the models that these tests need, and that neither exist nor are about to."""
    needed = {name for check in checks for name in (check.model, *check.reads) if name in project.built} - building
    if not needed:
        return set()
    project = Comparison(project, task, needed, notify).placed(building) if project.env else project
    with Run(project, task) as run:
        return {name for name in needed if not _exists(run, project.models[name], notify)}


def _exists(run: Run, model: Model, notify: Notify) -> bool:
    if not run.backend(model.connection).exists() and model.in_database:
        return False
    with run.session(home_connection(run.project, model), notify) as session:
        return upstream_of(run, model, notify).exists(session) or bool(
            session.kind(run.project.resolver.relation(model))
        )


def _runnable(project: Project, models: list[Model]) -> tuple[list[Model], list[str]]:
    """Leave out what could write to production from an environment, and say so."""
    left_out: set[str] = set()
    notes = []
    for model in (model for model in models if not project.may_build(model)):
        after = reach([model.name], project.downstreams.__getitem__)
        others = ", ".join(one.name for one in models if one.name in after and one is not model)
        left_out |= after
        notes.append(
            f"{model.name} is left out{others and f', and with it {others}'}. It could write to production, so it "
            "runs in an environment only with `in_env: true` in its profile."
        )
    return [model for model in models if model.name not in left_out], notes


def _changes(project: Project, request: LaunchRequest, task: Task, notify: Notify) -> Changes:
    building = {model.name for model in request.models}
    project = Comparison(project, task, project.models, notify).placed(building) if project.env else project
    with Run(project, replace(task, full_refresh=frozenset(request.full_refresh))) as run:
        return find_changes(run, request.models, request.checks, notify, has_window=bool(request.partition))


def without_unchanged(project: Project, request: LaunchRequest, notify: Notify) -> LaunchRequest:
    changes = _changes(
        project, request, command_task(project, request.task_name, request.input_data, request.variables), notify
    )
    nodes: list[Model | Check] = [*request.models, *request.checks]
    unchanged = [node for node in nodes if node not in changes.due]
    return replace(
        request, models=changes.among(request.models), checks=changes.among(request.checks), unchanged=unchanged
    )


def explain_changes(
    project: Project, selections: Sequence[str], task: Task, notify: Notify
) -> dict[Model | Check, str | None]:
    """Return why `--changed` would run each model and test, or None for one that is up to date."""
    request = choose_run(project, selections, (), changed=True, task=task, notify=notify)
    changes = _changes(project, request, task, notify)
    nodes: list[Model | Check] = [*request.models, *request.checks]
    return {node: changes.due.get(node) for node in nodes}


def choose_tests(project: Project, selections: Sequence[str], exclusions: Sequence[str]) -> LaunchRequest:
    """A term names a test, or else selects the models whose tests are meant."""
    selections, exclusions = (_tests_by_name(project, terms) for terms in (selections, exclusions))
    tests = {check.name for check in project.checks} - project.models.keys()
    of_models = [term for term in selections if term not in tests]
    models = _models(project, of_models, list(set(exclusions) - tests)) if of_models or not selections else []
    names, named, left_out = {model.name for model in models}, tests & set(selections), tests & set(exclusions)
    wanted = (check for check in project.checks if check.model in names or check.name in named)
    return LaunchRequest([], [check for check in wanted if check.name not in left_out])


def _tests_by_name(project: Project, terms: Sequence[str]) -> list[str]:
    def names(term: str) -> list[str]:
        files = (one for one in project.checks if isinstance(one, SqlCheck) and term.lower().endswith(".sql"))
        listings = [one.name for one in project.checks if isinstance(one, SqlCheck) and one.test == term]
        return [one.name for one in files if is_at(project, term, one.file)] or listings or [term]

    return [name for term in terms for name in names(term)]


def _models(project: Project, selections: Sequence[str], exclusions: Sequence[str]) -> list[Model]:
    names = select(project, selections or ["*"]) - select(project, exclusions)
    if not names:
        raise UsageError("--exclude leaves no model to run.")
    return [model for name, model in project.models.items() if name in names]
