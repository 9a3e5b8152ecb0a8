"""The rules for building a model from nothing."""

from __future__ import annotations

from collections.abc import Collection

from teal_dagster.engine import advice
from teal_dagster.errors import UsageError
from teal_dagster.project.graph import reach
from teal_dagster.project.handover import Handover, consumers_of, relays
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project

WINDOW_REFUSAL = "A full refresh would discard the rows outside the window of partitions. Ask for one or the other."


def check_refresh(project: Project, model: Model, refreshed: Collection[str]) -> None:
    """Refuse to refresh a producer whose rows a consumer would then append a second time."""
    consumers = _in_line_after(project, model) if model.refreshable else []
    if fixed := [one.name for one in consumers if one.appends and not one.refreshable]:
        raise UsageError(
            f"{model.name} cannot be fully refreshed: {fixed[0]} takes its rows and has 'full_refresh: false'."
        )
    keep_rows = [one for one in consumers if one.is_incremental or one.repeats_rows or one.name in relays(project)]
    if left_out := [one.name for one in keep_rows if one.name not in refreshed]:
        raise UsageError(
            f"A full refresh of {model.name} must include {', '.join(left_out)}, which would get its rows a second "
            f"time. {advice.also_refresh(left_out)}"
        )


def _in_line_after(project: Project, model: Model) -> list[Model]:
    names = reach([model.name], lambda name: _consumers(project, project.models[name], model)) - {model.name}
    return [project.models[name] for name in sorted(names)]


def _consumers(project: Project, producer: Model, refreshed: Model) -> list[str]:
    passes_on = producer is refreshed or producer.name in relays(project)
    return [one.name for one in consumers_of(project, producer, Handover.NEW_ROWS)] if passes_on else []
