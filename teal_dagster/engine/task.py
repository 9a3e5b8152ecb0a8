"""The values that stay the same throughout one run."""

from __future__ import annotations

import json
import time
import uuid
from dataclasses import dataclass, field

from teal_dagster.errors import UsageError
from teal_dagster.project.partitions import Window
from teal_dagster.project.project import Project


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


def command_task(project: Project, name: str = "", input_data: str = "") -> Task:
    return Task(name or default_task_name(project), input=parse_input(input_data))
