"""What Dagster shows of a model, a build or a test."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import dagster as dg

from teal_dagster.engine.outcomes import Built, Verdict
from teal_dagster.engine.reading import External
from teal_dagster.engine.run import relation_of
from teal_dagster.errors import Place
from teal_dagster.project.model import Check, Model, Project
from teal_dagster.project.secrets import mask

ROW_COUNT = "dagster/row_count"
TABLE_NAME = "dagster/table_name"
ROWS_WRITTEN = "teal/rows_written"
SECONDS = "teal/seconds"
FAILING_ROWS = "teal/failing_rows"
SAMPLE = "teal/sample"


def of_model(project: Project, model: Model) -> dict[str, Any]:
    metadata: dict[str, Any] = {"teal/connection": model.connection}
    if model.pipeline and model.output:
        metadata |= {
            "dagster/uri": mask(model.output.file.path),
            "teal/source": _code(mask(model.pipeline.text), "yaml"),
        }
    elif model.in_database:
        metadata |= {TABLE_NAME: str(relation_of(project, model)), "teal/source": _code(mask(model.template.text))}
    if model.kind != "raw" or model.python:
        metadata |= _link(project, Place(model.file))
    return metadata


def of_check(project: Project, check: Check) -> dict[str, Any]:
    return _link(project, check.place) | ({} if check.rule else {"teal/source": _code(mask(check.template.text))})


def _link(project: Project, place: Place) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        reference = dg.LocalFileCodeReference(file_path=str(project.root / place.file), line_number=place.line or 1)
        return {"dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[reference])}


def of_build(built: Built) -> dict[str, Any]:
    figures = {ROW_COUNT: built.row_count, ROWS_WRITTEN: built.rows_written, SECONDS: round(built.seconds, 4)}
    return {key: value for key, value in figures.items() if value is not None}


def details(built: Built, model: Model, key_of: Callable[[str | External], dg.AssetKey]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"teal/sql": _code(built.sql)} if built.sql else {}
    if built.columns:
        about = {column.name.strip('"').lower(): column.description for column in model.profile.columns}
        columns = [
            dg.TableColumn(mask(name), kind, about.get(name.lower()) or None) for name, kind in built.columns.items()
        ]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    if any(built.lineage.values()):
        deps = {
            mask(column): list(dict.fromkeys(dg.TableColumnDep(key_of(source), mask(name)) for source, name in origins))
            for column, origins in built.lineage.items()
        }
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(deps)
    return metadata


def _code(sql: str, language: str = "sql") -> dg.MarkdownMetadataValue:
    # Longer than any run of backticks in the text, which therefore stays text.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", sql))])
    return dg.MetadataValue.md(f"{fence}{language}\n{sql}\n{fence}")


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
