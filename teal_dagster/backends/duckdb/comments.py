"""DuckDB's comments."""

from __future__ import annotations

from teal_dagster.backends.comments import WHOLE, Comments


class DuckDBComments(Comments):
    def read(self) -> dict[str, str]:
        literal = self.session.literal
        schema, name = literal(self.relation.schema or ""), literal(self.relation.name)
        parts = (
            f"SELECT {key}, coalesce(comment, '') FROM duckdb_{catalog}() WHERE database_name = current_database() "
            f"AND lower(schema_name) = lower({schema}) AND lower({name_column}) = lower({name})"
            for key, catalog, name_column in (
                (literal(WHOLE), "tables", "table_name"),
                (literal(WHOLE), "views", "view_name"),
                ("column_name", "columns", "table_name"),
            )
        )
        return dict(self.session.rows(" UNION ALL ".join(parts)))
