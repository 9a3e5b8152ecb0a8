"""What Dagster shows of a build or a test."""

from __future__ import annotations

from collections import Counter
from typing import Any

import dagster as dg

from teal_dagster.engine.outcomes import Built, Verdict

ROWS_WRITTEN = "teal/rows_written"
SECONDS = "teal/seconds"
FAILING_ROWS = "teal/failing_rows"
SAMPLE = "teal/sample"


def of_build(built: Built) -> dict[str, Any]:
    metadata: dict[str, Any] = {SECONDS: round(built.seconds, 4)}
    if built.rows_written is not None:
        metadata[ROWS_WRITTEN] = built.rows_written
    return metadata


def of_verdict(verdict: Verdict) -> dict[str, Any]:
    if verdict.passed:
        return {FAILING_ROWS: 0}
    seen = Counter[str]()
    names = []
    for name in verdict.columns:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    table = dg.TableMetadataValue(
        records=[dg.TableRecord(dict(zip(names, row, strict=True))) for row in verdict.sample],
        schema=dg.TableSchema([dg.TableColumn(name) for name in names]),
    )
    return {FAILING_ROWS: verdict.failing_rows, SAMPLE: table}
