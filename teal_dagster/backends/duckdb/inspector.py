"""Digests of DuckDB's tables."""

from __future__ import annotations

from teal_dagster.backends.duckdb.view_text import as_saved
from teal_dagster.backends.inspector import Inspector
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.project.resolver import Relation

_HASHED_AS_THEY_ARE = (Family.BOOLEAN, Family.DATE, Family.TIME, Family.TIMESTAMP, Family.TIMESTAMPTZ, Family.BINARY)


class DuckDBInspector(Inspector):
    digests_quickly = True

    def views(self, only: Relation | None = None) -> dict[Relation, str]:
        named = f"AND lower(view_name) = lower({self.session.literal(only.name)})" if only else ""
        found = self.session.rows(
            "SELECT schema_name, view_name, sql FROM duckdb_views() "
            f"WHERE database_name = current_database() AND NOT internal {named}"
        )
        return {Relation(schema, name): as_saved(sql) for schema, name, sql in found}

    def can_digest(self, relation: Relation) -> bool:
        return True

    def row_digest(self, relation: Relation) -> object:
        columns = self.session.columns(relation)
        terms = ", ".join(_exact(self.session.quote(column.name), column.type) for column in columns)
        # Hashed twice, since the first only xors its last argument in.
        rows = self.session.rows(f"SELECT count(*), sum(hash(hash({terms}))) FROM {self.session.sql(relation)}")
        return [(column.name, column.type.name) for column in columns], rows

    def functions(self) -> dict[str, bool]:
        found = self.session.rows(
            "SELECT lower(function_name), bool_and(internal), bool_and(function_type IN ('scalar', 'aggregate', "
            "'window') AND coalesce(stability, 'CONSISTENT') = 'CONSISTENT') FROM duckdb_functions() GROUP BY 1"
        )
        return {name: internal for name, internal, pure in found if pure or not internal}

    def current_schema(self) -> str:
        return str(self.session.rows("SELECT current_schema()")[0][0])


def _exact(name: str, kind: SqlType) -> str:
    """`hash` is equal for 0 and -1 in 128 bits, 30 days and a month, [] and NULL, 0.0 and -0.0, and by collation."""
    limit = {Family.INTEGER: 64, Family.DECIMAL: 18}.get(kind.family, 0)
    if kind.family in _HASHED_AS_THEY_ARE or (kind.size or 999) <= limit:
        return name
    if kind.family is Family.FLOAT:
        return f"{name}, signbit({name})"
    return f"encode(CAST({name} AS VARCHAR))"
