"""Finds what `--changed` has to run, without starting a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from teal_dagster.backends.session import Session
from teal_dagster.engine.changes.passes import Passes
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.materialize.build import materializer_class
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model
from teal_dagster.secrets import mask

N = TypeVar("N", bound=Model | Check)


@dataclass
class Changes:
    #: The models and tests that must run, each with the reason.
    due: dict[Model | Check, str] = field(default_factory=dict)

    def among(self, nodes: Iterable[N]) -> list[N]:
        return [node for node in nodes if node in self.due]


def find_changes(
    run: Run, models: Sequence[Model], checks: Sequence[Check], notify: Notify, *, has_window: bool = False
) -> Changes:
    """A model after one that is due is due too. Its step skips it if the rows that it reads come out the same."""
    project, changes = run.project, Changes()
    if project.partitions:
        # Only Dagster reads a window's keys. No build has covered one that never ends, so each step decides.
        everything = project.partitions.everything()
        window = replace(everything, end=everything.end.replace(year=9000)) if has_window else everything
        run.task = replace(run.task, window=window, catches_up=not has_window)
    with ExitStack() as stack:
        subjects = Subjects(run, _open(run, [*models, *checks], notify, stack), at_rest=True)
        #: For each model, one at or before it that is due.
        behind: dict[str, str] = {}
        chosen = set(models)
        for name, model in project.models.items():
            waited_for = next((behind[one] for one in model.upstreams if one in behind), None)
            if model in chosen and (why := _guarded(partial(_of_model, subjects, model)) or _after(waited_for)):
                changes.due[model], waited_for = why, name
            behind |= {name: waited_for} if waited_for else {}
        for check in checks:
            waited_for = next((behind[one] for one in (check.model, *check.waits_for) if one in behind), None)
            if why := _after(waited_for) or _guarded(Passes.of(run).fingerprinter(subjects, check).difference):
                changes.due[check] = why
    return changes


def _after(name: str | None) -> str | None:
    return name and f"comes after {name}, if that gets other rows"


def _guarded(decide: Callable[[], str | None]) -> str | None:
    """The model's own step will report the error."""
    try:
        return decide()
    except TealError as error:
        return mask(f"cannot be examined: {str(error).splitlines()[0]}")


def _open(run: Run, nodes: Sequence[Model | Check], notify: Notify, stack: ExitStack) -> dict[str, Session]:
    """Leave out a database that is not there, or does not answer: all that needs it is then due."""
    project = run.project
    models = {name for node in nodes for name in (*node.reads, node.name if isinstance(node, Model) else node.model)}
    names = {node.connection for node in nodes}
    names |= {
        name
        for one in map(project.models.__getitem__, models)
        for name in (one.connection, home_connection(project, one))
    }
    stack.enter_context(working_in(project.root))
    sessions, backends = {}, []
    for name in names:
        with suppress(TealError):
            backends += [(backend.lock_order, name) for backend in [run.backend(name)] if backend.exists()]
    for _, name in sorted(backends):
        with suppress(TealError):
            sessions[name] = stack.enter_context(run.session(name, notify))
    return sessions


def _of_model(subjects: Subjects, model: Model) -> str | None:
    if model.refreshable and model.name in subjects.run.task.full_refresh:
        return "is fully refreshed"
    if model.name in subjects.project.outdated:
        return "is not in the environment, or not from this code"
    return materializer_class(model).why_due(subjects, model)
