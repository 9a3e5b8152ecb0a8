"""`test --unit`."""

from __future__ import annotations

import json
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from teal_dagster.cli.options import open_run
from teal_dagster.cli.tables import printable, table_lines
from teal_dagster.engine.unit_tests.compare import Row
from teal_dagster.errors import UsageError
from teal_dagster.operations.unit_tests import UnitTestResult, choose_unit_tests, run_unit_tests
from teal_dagster.project.project import Project
from teal_dagster.project.unit_tests import UNIT_TESTS
from teal_dagster.secrets import mask

_SHOWN_ROWS = 20


def test_units(project: Project, select: Sequence[str], exclude: Sequence[str], options: Mapping[str, Any]) -> None:
    if not (tests := choose_unit_tests(project, select, exclude)):
        raise UsageError(f"There is no unit test to run. They are read from {UNIT_TESTS}/*.yaml.")
    # So that scratch tables are dropped.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    as_json, passed = options["log_output"] == "json", 0
    failed: list[UnitTestResult] = []
    with open_run(project.production, options["task_name"], options["input_data"], options["variables"]) as run:
        for result in run_unit_tests(run, tests):
            failed += [] if result.passed else [result]
            click.echo(json.dumps(_fields(result)) if as_json else "\n".join(_lines(result)))
            passed += result.passed
            if failed and options["fail_fast"]:
                break
    status = 2 if any(isinstance(one.error, UsageError) for one in failed) else 3 if failed else 0
    counts = {"ok": passed, "failed": len(failed)}
    summary = f"Unit tests: {counts['ok']} ok, {counts['failed']} failed."
    click.echo(json.dumps({"tests": counts, "exit_status": status}) if as_json else summary)
    sys.exit(status)


def _masked(rows: Sequence[Row]) -> list[Row]:
    return [tuple(cell and mask(cell) for cell in row) for row in rows]


def _fields(result: UnitTestResult) -> dict[str, object]:
    test, difference = result.test, result.difference
    return {
        "test": test.name,
        "model": test.model,
        "status": "ok" if result.passed else "failed",
        "seconds": round(result.seconds, 3),
        "place": str(test.at()),
        "error": result.error and mask(str(result.error)),
        "columns": difference.columns,
        "missing": _masked(difference.missing),
        "unexpected": _masked(difference.unexpected),
    }


def _lines(result: UnitTestResult) -> Iterator[str]:
    test, difference = result.test, result.difference
    status = click.style("ok    ", fg="green") if result.passed else click.style("failed", fg="red")
    yield f"{status}  {printable(test.name)}  {test.model}{'' if result.passed else f'  {test.at()}'}"
    if result.error:
        yield from (f"  {line}" for line in mask(str(result.error)).splitlines())
    elif not result.passed:
        sides = {"missing": difference.missing, "unexpected": difference.unexpected}
        rows = [(side, *row) for side, found in sides.items() for row in _masked(found[:_SHOWN_ROWS])]
        yield from (f"  {line}" for line in table_lines(["", *difference.columns], rows))
        if more := sum(map(len, sides.values())) - len(rows):
            yield f"  and {more:,} more"
