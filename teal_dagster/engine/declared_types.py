"""What the `type` of a profile's column means in a database."""

from __future__ import annotations

from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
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
