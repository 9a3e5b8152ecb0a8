"""Selection of models: `stage.model`, `stage.*`, `*`, `tag:x`, `+x` and `x+`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from teal_dagster.errors import UsageError, did_you_mean
from teal_dagster.project.checks import Check
from teal_dagster.project.graph import reach
from teal_dagster.project.project import Project


def select(project: Project, selections: Iterable[str]) -> set[str]:
    """Return the union of the selections. Commas or spaces separate several in one text."""
    chosen: set[str] = set()
    for selection in selections:
        # A model's name may itself hold a space.
        whole = selection.strip("+") in project.models
        for term in [selection] if whole else re.findall(r"[^,\s]+", selection) or [selection]:
            chosen |= _select_term(project, term)
    return chosen


def checks_for(project: Project, names: Collection[str]) -> list[Check]:
    """Return the tests that run with these models: their own, and those that guard the sources that they read."""
    read = {upstream for name in names for upstream in project.models[name].upstreams}
    return [one for one in project.checks if one.model in names or (one.stops_readers and one.model in read)]


def across_gaps(project: Project, chosen: Collection[str]) -> dict[str, set[str]]:
    """For the chosen models, the chosen ancestors that they reach only through models that are left out."""
    behind: dict[str, set[str]] = {}
    for name, model in project.models.items():
        behind[name] = {one for upstream in model.upstreams if upstream not in chosen for one in behind[upstream]}
        behind[name] |= set() if name in chosen else {upstream for upstream in model.upstreams if upstream in chosen}
    return {name: behind[name] for name in chosen if behind[name]}


def _select_term(project: Project, term: str) -> set[str]:
    named = _match(project, term.removeprefix("+").removesuffix("+"))
    ancestors = (
        reach(named, lambda name: project.models[name].upstreams.keys() & project.models.keys())
        if term.startswith("+")
        else named
    )
    descendants = reach(named, project.downstreams.__getitem__) if term.endswith("+") else named
    return ancestors | descendants


def _match(project: Project, pattern: str) -> set[str]:
    if pattern in project.models:
        return {pattern}
    groups: dict[str, set[str]] = {}
    for model in project.models.values():
        for group in (
            "*",
            f"{model.stage}.*" if model.is_built else "source:*",
            *(f"tag:{tag}" for tag in model.profile.tags),
        ):
            groups.setdefault(group, set()).add(model.name)
    if pattern not in groups:
        hint = did_you_mean(pattern, [*groups, *project.models], "Write stage.model, stage.*, * or tag:name.")
        raise UsageError(f"The selection '{pattern}' matches no model.{hint}")
    return groups[pattern]
