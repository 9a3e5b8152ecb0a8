"""Digests of ClickHouse's tables."""

from __future__ import annotations

from teal_dagster.backends.inspector import Inspector
from teal_dagster.project.resolver import Relation


class ClickHouseInspector(Inspector):
    def views(self, only: Relation | None = None) -> dict[Relation, str]:
        named = self._naming(only, "name") if only else "lower(database) NOT IN ('system', 'information_schema')"
        found = self.session.rows(
            f"SELECT database, name, as_select FROM system.tables WHERE engine = 'View' AND {named}"
        )
        return {Relation(schema, name): sql for schema, name, sql in found}

    def can_digest(self, relation: Relation) -> bool:
        # Reading a queue would take its messages.
        stored_here = "match(engine, '(MergeTree|Log|Memory)$')"
        return bool(
            self.session.rows(f"SELECT 1 FROM system.tables WHERE {self._naming(relation, 'name')} AND {stored_here}")
        )

    def row_digest(self, relation: Relation) -> object:
        columns = self.session.columns(relation)
        row = f"toString(tuple({', '.join(self.session.quote(column.name) for column in columns)}))"
        rows = self.session.rows(f"SELECT count(), toString(sum(sipHash64({row}))) FROM {self.session.sql(relation)}")
        return [(column.name, column.type.name) for column in columns], rows

    def storage_token(self, relation: Relation) -> object:
        parts = f"SELECT hash_of_all_files FROM system.parts WHERE active AND {self._naming(relation, 'table')}"
        found = sorted(self.session.rows(parts))
        return (found, self.session.columns(relation)) if found else None

    def functions(self) -> dict[str, bool]:
        found = self.session.rows("SELECT name FROM system.functions WHERE origin != 'System'")
        return {name.lower(): False for (name,) in found}

    def current_schema(self) -> str:
        return str(self.session.rows("SELECT currentDatabase()")[0][0])

    def _naming(self, relation: Relation, column: str) -> str:
        literal = self.session.literal
        return f"database = {literal(relation.schema or '')} AND {column} = {literal(relation.name)}"
