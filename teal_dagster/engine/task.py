"""The values that stay the same throughout one run."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from teal_dagster.errors import UsageError
from teal_dagster.project.partitions import Window
from teal_dagster.project.project import Project
from teal_dagster.project.variables import overrides
from teal_dagster.templates.text import copied


@dataclass(frozen=True)
class Task:
    name: str
    uuid: str = field(default_factory=lambda: str(uuid.uuid4()))
    input: object = None
    #: The models to build from nothing.
    full_refresh: frozenset[str] = frozenset()
    window: Window | None = None
    #: No window was asked for, so each partitioned model builds the part of `window` that is due.
    catches_up: bool = False
    #: Skip the models and tests that are up to date.
    only_changed: bool = False
    #: The failed runs that this one takes up again.
    resumes: frozenset[str] = frozenset()
    #: What the launcher put in place of declared variables, as `overrides` returns it.
    variables: Mapping[str, object] = field(default_factory=dict)

    @property
    def instance_uuid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, self.uuid))


def default_task_name(project: Project, started: float | None = None) -> str:
    return f"{project.name}_{int(started or time.time())}"


def parse_input(text: str) -> object:
    try:
        return json.loads(text) if text.strip() else None
    except json.JSONDecodeError as error:
        raise UsageError(f"The input data is not JSON: {error.msg} at character {error.pos + 1}.") from None


def command_task(
    project: Project, name: str = "", input_data: str = "", variables: Mapping[str, object] | None = None
) -> Task:
    given = overrides(project.variables, variables or {})
    return Task(name or default_task_name(project), input=parse_input(input_data), variables=given)


def variables_of(project: Project, task: Task) -> dict[str, Any]:
    """Return each variable's value in this run."""
    return {name: copied(value) for name, value in {**project.variables, **task.variables}.items()}
