"""The report for a terminal: finished lines scroll by above a bar that shows what is running."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from teal_dagster.cli.report import Report
from teal_dagster.engine.launching import LaunchRequest, StepResult
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model


class LiveReport(Report):
    def __init__(self, request: LaunchRequest, level: int) -> None:
        super().__init__(request, level)
        self.running: dict[Model | Check, None] = {}
        names = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        columns = (SpinnerColumn(), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), names)
        self.bar = Progress(*columns, console=Console(), transient=True, expand=True)
        self.task = self.bar.add_task("starting", total=self.total)

    @contextmanager
    def shown(self) -> Iterator[Self]:
        with self.bar:
            yield self

    def started(self, node: Model | Check) -> None:
        with self.lock:
            self.running[node] = None
            self._show_running(0)

    def finished(self, outcome: StepResult) -> None:
        with self.lock:
            self.running.pop(outcome.node, None)
            self._show_running(1)
            super().finished(outcome)

    def _show_running(self, advance: int) -> None:
        self.bar.update(self.task, advance=advance, description=", ".join(node.name for node in self.running))

    def write(self, level: int, text: str, message: str, fields: dict[str, Any]) -> None:
        self.bar.console.print(Text.from_ansi(text), soft_wrap=True)
