"""Shows a run: live on a terminal, as plain lines in a pipe, or as JSON lines."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click

from teal_dagster.cli.tables import table_lines
from teal_dagster.engine.launching import LaunchRequest, StepResult
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model

_LEVEL_OF = {
    "ok": logging.INFO,
    "unchanged": logging.INFO,
    "skipped": logging.WARNING,
    "warned": logging.WARNING,
    "failed": logging.ERROR,
}
_COLOUR_OF = {"ok": "green", "unchanged": "blue", "skipped": "yellow", "warned": "yellow", "failed": "red"}
_LEVEL_NAMES = {logging.DEBUG: "debug", logging.INFO: "info", logging.WARNING: "warn", logging.CRITICAL: "fatal"}
_MAX_NAME_WIDTH = 60


class Report:
    """Plain lines."""

    def __init__(self, request: LaunchRequest, level: int) -> None:
        self.level = level
        self.began = time.monotonic()
        self.counts = {"model": Counter[str](), "test": Counter[str]()}
        self.failed: list[str] = []
        self.lock = threading.RLock()
        nodes: list[Model | Check] = [*request.models, *request.checks, *request.unchanged]
        self.status_width = 9 if request.changed else 7
        self.total = len(nodes)
        self.width = min(max((len(node.name) for node in nodes), default=0), _MAX_NAME_WIDTH)

    def started(self, node: Model | Check) -> None:
        """Only the live report shows what is running."""

    def finished(self, outcome: StepResult) -> None:
        node = outcome.node
        kind = node.kind if isinstance(node, Model) else "test"
        fields: dict[str, Any] = (
            {"model": node.name} if isinstance(node, Model) else {"test": node.name, "model": node.model}
        )
        fields |= {"kind": kind, "status": outcome.status, "rows": outcome.rows, "seconds": round(outcome.seconds, 3)}
        fields |= {"sample": outcome.sample} if outcome.sample else {}

        counted = outcome.rows is not None and (kind != "test" or outcome.rows)
        rows = f"{outcome.rows:,} row{'s' if outcome.rows != 1 else ' '}" if counted else ""
        seconds = "" if outcome.status in ("skipped", "unchanged") else f"{outcome.seconds:.2f} s"
        status = click.style(f"{outcome.status:<{self.status_width}}", fg=_COLOUR_OF[outcome.status])
        line = f"{status} {node.name:<{self.width}}  {kind:<11} {rows:>16} {seconds:>9}".rstrip()
        details = outcome.message.splitlines()
        if outcome.sample:
            details += table_lines(list(outcome.sample[0]), [list(row.values()) for row in outcome.sample])
        with self.lock:
            self.counts["model" if isinstance(node, Model) else "test"][outcome.status] += 1
            self.failed += [node.name] if outcome.status == "failed" else []
            text = "\n        ".join([line, *details])
            self.emit(_LEVEL_OF[outcome.status], text, outcome.message or f"{node.name} {outcome.status}", fields)

    def logged(self, level: int, message: str) -> None:
        if level >= self.level:
            self.emit(level, f"{click.style(f'{_level_name(level):<7}', dim=True)} {message}", message, {})

    def summarize(self, succeeded: bool, env: str) -> int:
        """Print the closing summary and return the exit status."""
        models, tests = self.counts["model"], self.counts["test"]
        if models["failed"] or models["skipped"]:
            status = 1
        else:
            status = 3 if tests["failed"] or tests["skipped"] else 0 if succeeded else 1
        parts = [
            f"{what.capitalize()}s: {', '.join(f'{counts[word]} {word}' for word in _LEVEL_OF if counts[word])}."
            for what, counts in self.counts.items()
            if counts
        ]
        parts += [f"Failed: {', '.join(self.failed)}."] if self.failed else []
        seconds = time.monotonic() - self.began
        message = f"{' '.join(parts) or 'Nothing to run.'}{env and f' Environment: {env}.'} Took {seconds:.1f} s."
        fields = {"models": models, "tests": tests, "seconds": round(seconds, 3), "exit_status": status}
        fields |= {"env": env} if env else {}
        text = click.style(message, fg="red" if status else "green", bold=True)
        self.emit(logging.ERROR if status else logging.INFO, f"\n{text}", message, fields)
        return status

    def emit(self, level: int, text: str, message: str, fields: dict[str, Any]) -> None:
        # A closed pipe must not fail the step that is being reported.
        if level >= self.level:
            with self.lock, suppress(BrokenPipeError):
                self.write(level, text, message, fields)

    def write(self, level: int, text: str, message: str, fields: dict[str, Any]) -> None:
        click.echo(text)


class JsonReport(Report):
    def write(self, level: int, text: str, message: str, fields: dict[str, Any]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        click.echo(json.dumps({"level": _level_name(level), "time": now, "message": message, **fields}))


def _level_name(level: int) -> str:
    return _LEVEL_NAMES.get(level, "error")
