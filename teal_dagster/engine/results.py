"""What building a model or running a test gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from teal_dagster.errors import TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.partitions import Window
from teal_dagster.project.profiles import Severity


@dataclass(frozen=True)
class CheckResult:
    failing_rows: int
    columns: list[str] = field(default_factory=list)
    sample: list[list[str | None]] = field(default_factory=list)
    #: It was not run, since it has passed on these very inputs.
    unchanged: bool = False
    #: In place of the test's own severity, and of the count of failing rows.
    severity: Severity | None = None
    message: str = ""

    @property
    def passed(self) -> bool:
        return not self.failing_rows

    def summary(self, check: Check) -> str:
        counted = f"{self.failing_rows:,} failing row{'s' * (self.failing_rows != 1)}"
        return f"{check.place}: {self.message or counted}"


class Blocked(TealError):
    """A model's rows failed a blocking test, and were not published."""

    retryable = False

    def __init__(self, check_results: Mapping[Check, CheckResult]) -> None:
        failed = [check.name for check, result in check_results.items() if not result.passed]
        super().__init__(f"Blocked by {', '.join(failed)}. The new rows were not published.")
        self.check_results = check_results


@dataclass(frozen=True, order=True)
class ExternalSource:
    """A file, or a table that is no model."""

    kind: Literal["file", "table"]
    #: The file's path, or the parts of the table's name.
    parts: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.parts)


#: For each column, the columns of models and of outside sources that it comes from.
Lineage = dict[str, list[tuple[str | ExternalSource, str]]]


@dataclass(frozen=True)
class BuildResult:
    sql: str = ""
    #: None where there are no rows to count, as for a view.
    rows_written: int | None = None
    row_count: int | None = None
    #: By partition key, oldest first.
    partition_row_counts: Mapping[str, int] = field(default_factory=dict)
    #: Each name with its type.
    columns: dict[str, str] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=dict)
    seconds: float = 0.0
    #: What a partitioned model replaced.
    window: Window | None = None
    data_version: str = ""
    #: It was up to date, and so not built.
    unchanged: bool = False
    #: It was left as an earlier version of its code built it.
    edit_waits: bool = False
    #: Of its blocking tests.
    check_results: Mapping[Check, CheckResult] = field(default_factory=dict)
