"""What the command line asks of a run and what it hears back, in terms that need no Dagster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model

Status = Literal["ok", "unchanged", "warned", "failed", "skipped"]


@dataclass(frozen=True)
class LaunchRequest:
    models: Sequence[Model]
    checks: Sequence[Check]
    task_name: str = ""
    input_data: str = ""
    #: As the launcher gave them.
    variables: Mapping[str, object] = field(default_factory=dict)
    full_refresh: Sequence[str] = ()
    partition: str = ""
    threads: int = 0
    ephemeral: bool = False
    changed: bool = False
    fail_fast: bool = False
    #: For a retry: the window and the run that it takes up.
    tags: Mapping[str, str] = field(default_factory=dict)
    #: What the user should know of the choice.
    notes: Sequence[str] = ()
    #: Those that are known to be up to date, and so are no part of the run.
    unchanged: Sequence[Model | Check] = ()


@dataclass
class StepResult:
    node: Model | Check
    status: Status = "skipped"
    seconds: float = 0.0
    #: Written by a model, or failing a test.
    rows: int | None = None
    message: str = ""
    sample: list[dict[str, str | None]] = field(default_factory=list)


class Listener(Protocol):
    """Called from the threads that run the steps."""

    def started(self, node: Model | Check) -> None: ...

    def finished(self, outcome: StepResult) -> None: ...

    def logged(self, level: int, message: str) -> None: ...
