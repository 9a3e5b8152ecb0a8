"""What Dagster shows of a model, a build or a test."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import dagster as dg

from teal_dagster.engine.results import BuildResult, CheckResult, ExternalSource
from teal_dagster.errors import Place
from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.model import Model, RawModel
from teal_dagster.project.project import Project
from teal_dagster.secrets import mask, mask_name, mask_path
from teal_dagster.teckel.model import OutputModel

ROW_COUNT = "dagster/row_count"
PARTITION_ROW_COUNT = "dagster/partition_row_count"
TABLE_NAME = "dagster/table_name"
ROWS_WRITTEN = "teal/rows_written"
SECONDS = "teal/seconds"
FAILING_ROWS = "teal/failing_rows"
UNCHANGED = "teal/unchanged"
SAMPLE = "teal/sample"
_KeyOf = Callable[[str | ExternalSource], dg.AssetKey]


def of_model(project: Project, model: Model) -> dict[str, Any]:
    metadata: dict[str, Any] = {"teal/connection": model.connection}
    if isinstance(model, OutputModel):
        metadata["dagster/uri"] = mask_path(model.output.file.path)
    if model.in_database:
        metadata[TABLE_NAME] = str(project.resolver.relation(model))
    if model.source and not isinstance(model, RawModel):
        metadata["teal/source"] = _code(mask(model.source), model.language)
    return metadata | (_link(project, Place(model.file)) if model.source else {})


def of_check(project: Project, check: Check) -> dict[str, Any]:
    source = {"teal/source": _code(mask(check.template.text))} if isinstance(check, SqlCheck) else {}
    return _link(project, check.place) | source


def _link(project: Project, place: Place) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        reference = dg.LocalFileCodeReference(file_path=str(project.root / place.file), line_number=place.line or 1)
        return {"dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[reference])}


def of_partitions(built: BuildResult) -> dict[str, dict[str, Any]]:
    counts = built.partition_row_counts
    return {key: {PARTITION_ROW_COUNT: rows} | _unchanged(built.unchanged) for key, rows in counts.items()}


def of_build(built: BuildResult) -> dict[str, Any]:
    figures = {ROW_COUNT: built.row_count, ROWS_WRITTEN: built.rows_written, SECONDS: round(built.seconds, 4)}
    keys = list(built.partition_row_counts)
    # Says what the figures cover, since they are shown on one partition.
    span = {"teal/partitions": f"{keys[0]}..{keys[-1]}"} if len(keys) > 1 else {}
    return {key: value for key, value in figures.items() if value is not None} | span | _unchanged(built.unchanged)


def _unchanged(is_unchanged: bool) -> dict[str, Any]:
    return {UNCHANGED: True} if is_unchanged else {}


def details(built: BuildResult, model: Model, key_of: _KeyOf, warn: Callable[[str], None]) -> dict[str, Any]:
    """The model is committed by now, so what cannot be described is left out."""
    makers: dict[str, Callable[[], Any]] = {
        "teal/sql": lambda: built.sql and _code(built.sql),
        "dagster/column_schema": lambda: built.columns and _column_schema(built, model),
        "dagster/column_lineage": lambda: any(built.lineage.values()) and _column_lineage(built, key_of),
        # The open-source UI has no tab for the entry above.
        "teal/column_lineage": lambda: any(built.lineage.values()) and _lineage_table(built, key_of),
    }
    metadata = {}
    for key, make in makers.items():
        try:
            metadata[key] = make()
        except Exception as error:
            warn(mask(f"{model.name} is built, but has no {key}: {type(error).__name__}: {error}"))
    return {key: value for key, value in metadata.items() if value}


def _column_schema(built: BuildResult, model: Model) -> dg.TableSchema:
    about = {column.name.strip('"').lower(): column.description or None for column in model.profile.columns}
    return dg.TableSchema(
        [dg.TableColumn(mask_name(name), kind, about.get(name.lower())) for name, kind in built.columns.items()]
    )


def _column_lineage(built: BuildResult, key_of: _KeyOf) -> dg.TableColumnLineage:
    return dg.TableColumnLineage(
        {
            mask_name(column): list({dg.TableColumnDep(key_of(source), mask_name(name)) for source, name in origins})
            for column, origins in built.lineage.items()
        }
    )


def _lineage_table(built: BuildResult, key_of: _KeyOf) -> dg.MarkdownMetadataValue:
    lines = ["| Column | From asset | From column |", "|---|---|---|"]
    for column, origins in built.lineage.items():
        rows = sorted({(key_of(source).to_user_string(), mask_name(name)) for source, name in origins})
        lines += [f"| {' | '.join(map(as_text, (mask_name(column), *row)))} |" for row in rows or [("", "")]]
    return dg.MetadataValue.md("\n".join(lines))


def as_text(text: str) -> str:
    """Keep a name from being read as Markdown. An underscore inside a word means nothing there."""
    return re.sub(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))


def _code(sql: str, language: str = "sql") -> dg.MarkdownMetadataValue:
    # Longer than any run of backticks in the text, which therefore stays text.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", sql))])
    return dg.MetadataValue.md(f"{fence}{language}\n{sql}\n{fence}")


def of_check_result(check_result: CheckResult) -> dict[str, Any]:
    if check_result.passed:
        return {FAILING_ROWS: 0} | _unchanged(check_result.unchanged)
    if check_result.message:
        return {}
    seen = Counter[str]()
    names = []
    for name in check_result.columns:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    table = dg.TableMetadataValue(
        records=[dg.TableRecord(dict(zip(names, row, strict=True))) for row in check_result.sample],
        schema=dg.TableSchema([dg.TableColumn(name) for name in names]),
    )
    return {FAILING_ROWS: check_result.failing_rows, SAMPLE: table}
