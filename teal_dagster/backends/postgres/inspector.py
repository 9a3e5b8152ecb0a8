"""Digests of PostgreSQL's tables."""

from __future__ import annotations

from teal_dagster.backends.inspector import Inspector
from teal_dagster.project.resolver import Relation

_OWN_SCHEMAS = "('pg_catalog', 'information_schema')"


class PostgresInspector(Inspector):
    counts_quickly = False
    # Reading a definition waits for locks on the view's tables, and fails if one is dropped just then.
    lists_views = False

    def views(self, only: Relation | None = None) -> dict[Relation, str]:
        named = f"AND c.oid = {self._oid(only)}" if only else ""
        found = self.session.rows(
            "SELECT nspname::text, relname::text, pg_get_viewdef(c.oid) FROM pg_class AS c JOIN pg_namespace AS n "
            f"ON n.oid = relnamespace WHERE relkind = 'v' AND nspname NOT IN {_OWN_SCHEMAS} {named}"
        )
        return {Relation(schema, name): sql for schema, name, sql in found}

    def can_digest(self, relation: Relation) -> bool:
        query = f"SELECT 1 FROM pg_class WHERE oid = {self._oid(relation)} AND relkind IN ('r', 'p', 'm')"
        return bool(self.session.rows(query))

    def row_digest(self, relation: Relation) -> object:
        return self._summed(relation, 'hashtextextended(ROW(t.*)::text COLLATE "C", 0)')

    def storage_token(self, relation: Relation) -> object:
        # A rewrite keeps xmin, but not the file.
        files = f"SELECT {self._oid(relation)}::oid UNION SELECT relid FROM pg_partition_tree({self._oid(relation)})"
        nodes = self.session.rows(f"SELECT pg_relation_filenode(id)::text FROM ({files}) AS f(id) ORDER BY 1")
        return nodes, self._summed(relation, "hashtidextended(t.ctid, t.xmin::text::bigint)")

    def _summed(self, relation: Relation, term: str) -> object:
        columns = (
            "SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ',' ORDER BY attnum) FROM "
            f"pg_attribute WHERE attrelid = {self._oid(relation)} AND attnum > 0 AND NOT attisdropped"
        )
        return self.session.rows(
            f"SELECT ({columns}), count(*), sum({term})::text FROM {self.session.sql(relation)} AS t"
        )

    def functions(self) -> dict[str, bool]:
        # An extension such as citext overloads the built-in names.
        own = (
            f"pronamespace::regnamespace::text IN {_OWN_SCHEMAS} OR p.oid IN "
            "(SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')"
        )
        found = self.session.rows(
            f"SELECT lower(proname::text), bool_and({own}), bool_and(provolatile = 'i') FROM pg_proc AS p GROUP BY 1"
        )
        return {name: built_in for name, built_in, pure in found if pure or not built_in}

    def current_schema(self) -> str | None:
        return self.session.rows("SELECT current_schema()::text")[0][0] or None

    def _oid(self, relation: Relation) -> str:
        return f"to_regclass({self.session.literal(self.session.sql(relation))})"
