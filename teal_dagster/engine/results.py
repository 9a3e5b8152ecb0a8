"""What a launcher asks for and what it hears back, in terms that need no Dagster."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from teal_dagster.errors import TealError
from teal_dagster.project.model import Check, Model
from teal_dagster.project.partitions import Window

if TYPE_CHECKING:
    from teal_dagster.engine.metadata.lineage import Origin
    from teal_dagster.engine.transfer.upstreams import Upstream

Status = Literal["ok", "warned", "failed", "skipped"]


@dataclass(frozen=True)
class LaunchRequest:
    models: Sequence[Model]
    checks: Sequence[Check]
    task_name: str = ""
    input_data: str = ""
    full_refresh: Sequence[str] = ()
    partition: str = ""
    threads: int = 0
    ephemeral: bool = False


@dataclass(frozen=True)
class CheckResult:
    failing_rows: int
    columns: list[str] = field(default_factory=list)
    sample: list[list[str | None]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failing_rows

    def summary(self, check: Check) -> str:
        return f"{check.place}: {self.failing_rows:,} failing row{'s' * (self.failing_rows != 1)}"


class Blocked(TealError):
    """A model's rows failed a blocking test, and were not published."""

    retryable = False

    def __init__(self, check_results: Mapping[Check, CheckResult]) -> None:
        failed = [check.name for check, check_result in check_results.items() if not check_result.passed]
        super().__init__(f"Blocked by {', '.join(failed)}. The new rows were not published.")
        self.check_results = check_results


@dataclass
class BuildRequest:
    """A model to build. It is rendered only under its turn, where IsIncremental() holds still."""

    model: Model
    sources: Mapping[str, Upstream] = field(default_factory=dict)
    #: The blocking checks that the run includes.
    gate: Sequence[Check] = ()
    #: The runs in which this step may have committed and then failed.
    earlier_tries: frozenset[str] = frozenset()
    check_results: Mapping[Check, CheckResult] = field(default_factory=dict)
    #: Records the verdicts of a blocked build with the orchestrator, and returns its events.
    refusal_events: Callable[[Mapping[Check, CheckResult]], Sequence[Any]] = lambda _: ()


@dataclass
class BuildResult:
    sql: str = ""
    #: None where there are no rows to count, as for a view.
    rows_written: int | None = None
    row_count: int | None = None
    #: Each name with its type.
    columns: dict[str, str] = field(default_factory=dict)
    #: For each column, the columns of models and of outside sources that it comes from.
    lineage: dict[str, list[Origin]] = field(default_factory=dict)
    seconds: float = 0.0
    #: What a partitioned model replaced.
    window: Window | None = None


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
