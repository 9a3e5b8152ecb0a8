"""What the `type` of a profile's column means in a database."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import Findings, mistake
from teal_dagster.project.loaded import LoadedModel
from teal_dagster.project.model import Model
from teal_dagster.project.profiles import ColumnProfile
from teal_dagster.project.sqlglot_log import quietly


@quietly()
def declared_type(session: Session, column: ColumnProfile) -> SqlType:
    """Read it as the database does, or else as standard SQL. Its `name` is the database's spelling."""
    spellings = [column.type]
    with suppress(SqlglotError):
        standard = exp.DataType.build(column.type, "duckdb")
        # For ClickHouse, sqlglot would drop the zone.
        zoned = standard.is_type("timestamptz") and session.type_name(SqlType(Family.TIMESTAMPTZ, 6))
        spellings.append(zoned or standard.sql(session.backend.dialect))
    for spelling in spellings:
        with suppress(DatabaseError):
            return session.type_of(spelling)
    raise mistake(column.at("type"), f"The connection '{session.backend.name}' has no type '{column.type}'.")


def contract_of(model: Model) -> list[ColumnProfile]:
    """The columns whose type must be checked. Loaded rows are cast to theirs."""
    return [] if isinstance(model, LoadedModel) else [column for column in model.profile.columns if column.type]


def check_contract(session: Session, model: Model, columns: Sequence[Column]) -> None:
    findings = Findings()
    for column in contract_of(model):
        with findings.collecting():
            actual = named_column(column.name, columns, "columns", column.at("name")).type
            declared = declared_type(session, column)
            if column.type.lower() in ("bool", "boolean") and declared.family is Family.INTEGER:
                # The database has none, and a comparison gives a wider integer than the one that stands for it.
                declared = SqlType(Family.INTEGER)
            if not _keeps(session, declared, actual):
                findings.error(
                    column.at("type"),
                    f"The column '{column.name}' is declared as {column.type}, but is {actual.name}. Cast it in the "
                    "query, or change its 'type'.",
                )
    findings.raise_errors()


def _keeps(session: Session, declared: SqlType, actual: SqlType) -> bool:
    if declared.family is not actual.family:
        return False
    if declared.element and actual.element:
        return declared.size == actual.size and _keeps(session, declared.element, actual.element)
    if declared.family in (Family.NESTED, Family.OTHER):
        return declared.name == actual.name
    if declared.size is None or declared.family is Family.TEXT or not session.backend.casts_to_any_type:
        return declared.holds(actual)
    return declared == actual
