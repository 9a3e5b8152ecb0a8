"""Selection of models: by name, pattern, tag or path, with `+` for ancestors and descendants."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from teal_dagster.errors import UsageError, did_you_mean
from teal_dagster.project.checks import Check
from teal_dagster.project.graph import reach
from teal_dagster.project.project import Project

_TERM = re.compile(r"(?:(?P<up>\d*)\+)?(?P<name>.*?)(?:\+(?P<down>\d*))?", re.DOTALL)


def select(project: Project, selections: Iterable[str]) -> set[str]:
    """Return the union of the selections. Commas or spaces separate several in one text."""
    chosen: set[str] = set()
    for selection in selections:
        # A model's name or path may itself hold a space.
        name = _parts(project, selection)[1]
        whole = name in project.models or (
            "/" in name and any(is_at(project, name, one.file) for one in project.built.values())
        )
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


def is_at(project: Project, path: str, file: str) -> bool:
    """Tell whether a path, from the project's folder or from the current one, is a file of the project or above it."""
    return any((project.root / file).is_relative_to(one) for one in _places(project.root, Path.cwd(), path))


@lru_cache(maxsize=64)
def _places(root: Path, here: Path, path: str) -> tuple[Path, ...]:
    return () if "\0" in path else (Path(os.path.normpath(root / path)), (here / path).resolve())


def _parts(project: Project, term: str) -> tuple[str | None, str, str | None]:
    found = _TERM.fullmatch(term)
    return (None, term, None) if term in project.models or not found else (found["up"], found["name"], found["down"])


def _select_term(project: Project, term: str) -> set[str]:
    up, pattern, down = _parts(project, term)
    named = _match(project, pattern)
    ancestors = _within(named, up, lambda name: project.models[name].upstreams.keys() & project.models.keys())
    return ancestors | _within(named, down, project.downstreams.__getitem__)


def _within(start: set[str], steps: str | None, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`steps` is a number, "" for any, or None for none."""
    if steps == "":
        return reach(start, neighbours)
    found, edge = set(start), start
    for _ in range(int((steps or "0")[:9])):
        if not (edge := {one for name in edge for one in neighbours(name)} - found):
            break
        found |= edge
    return found


def _match(project: Project, pattern: str) -> set[str]:
    models = project.models
    if pattern in models:
        return {pattern}
    if pattern.startswith("tag:"):
        found = {name for name, model in models.items() if pattern.removeprefix("tag:") in model.profile.tags}
    elif "*" in pattern:
        found = {name for name in models if fnmatchcase(name, pattern.replace("[", "[[]"))}
    elif found := {name for name, model in project.built.items() if model.table == pattern}:
        if len(found) > 1:
            raise UsageError(f"'{pattern}' could be {' or '.join(sorted(found))}. Write the stage too.")
    elif "." in pattern.strip(".") or "/" in pattern:
        found = {name for name, model in project.built.items() if is_at(project, pattern, model.file)}
    if not found:
        groups = {
            one
            for model in models.values()
            for one in (f"{model.stage}.*", *(f"tag:{tag}" for tag in model.profile.tags))
        }
        hint = did_you_mean(pattern, [*groups, *models], "Write stage.model, stage.*, * or tag:name.")
        raise UsageError(f"The selection '{pattern}' matches no model.{hint}")
    return found
