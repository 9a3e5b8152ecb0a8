"""Digests of MySQL's tables."""

from __future__ import annotations

from teal_dagster.backends.inspector import Inspector
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.project.resolver import Relation


class MySQLInspector(Inspector):
    counts_quickly = False

    def views(self, only: Relation | None = None) -> dict[Relation, str]:
        named = self._naming(only) if only else "table_schema <> 'sys'"
        found = self.session.rows(
            f"SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE {named}"
        )
        return {Relation(schema, name): sql for schema, name, sql in found}

    def can_digest(self, relation: Relation) -> bool:
        query = f"SELECT 1 FROM information_schema.tables WHERE {self._naming(relation)} AND table_type = 'BASE TABLE'"
        return bool(self.session.rows(query))

    def row_digest(self, relation: Relation) -> object:
        """CHECKSUM TABLE has 32 bits, and often stays the same when two rows swap values."""
        columns = self.session.columns(relation)
        cells = ", ".join(f"coalesce(hex({_exact(self.session.quote(one.name), one.type)}), '-')" for one in columns)
        number = f"CAST(conv(left(sha2(concat_ws(',', {cells}), 224), 15), 16, 10) AS UNSIGNED)"
        rows = self.session.rows(f"SELECT count(*), CAST(sum({number}) AS CHAR) FROM {self.session.sql(relation)}")
        return [(column.name, column.type.name) for column in columns], rows

    def functions(self) -> dict[str, bool]:
        found = self.session.rows("SELECT routine_name FROM information_schema.routines WHERE routine_schema <> 'sys'")
        return {name.lower(): False for (name,) in found}

    def current_schema(self) -> str | None:
        return self.session.rows("SELECT database()")[0][0] or None

    def _naming(self, relation: Relation) -> str:
        literal = self.session.literal
        return f"table_schema = {literal(relation.schema or '')} AND table_name = {literal(relation.name)}"


def _exact(name: str, kind: SqlType) -> str:
    """A FLOAT prints six digits, and a TIMESTAMP in the session's zone."""
    forms = {Family.FLOAT: f"{name} + 0e0", Family.TIMESTAMPTZ: f"unix_timestamp({name})"}
    return f"CAST({forms.get(kind.family, name)} AS BINARY)"
