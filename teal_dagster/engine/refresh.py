"""The rules for building a model from nothing."""

from __future__ import annotations

from collections.abc import Collection

from teal_dagster.errors import UsageError
from teal_dagster.project.handover import Handover, takers
from teal_dagster.project.model import Model, Project

WINDOW_REFUSAL = "A full refresh would discard the rows outside the window of partitions. Ask for one or the other."


def check_refresh(project: Project, model: Model, refreshed: Collection[str]) -> None:
    """Refuse to refresh a producer whose rows a consumer would then append a second time."""
    consumers = takers(project, model, Handover.NEW_ROWS) if model.refreshable else []
    if fixed := [one.name for one in consumers if one.appends and not one.refreshable]:
        raise UsageError(
            f"{model.name} cannot be fully refreshed: {fixed[0]} takes its rows and has 'full_refresh: false'."
        )
    if left_out := [
        one.name for one in consumers if one.kind in ("incremental", "custom") and one.name not in refreshed
    ]:
        raise UsageError(
            f"A full refresh of {model.name} must include {', '.join(left_out)}, which would get its rows a second "
            f"time. Add `--select {','.join(left_out)}`."
        )
