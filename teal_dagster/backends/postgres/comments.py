"""PostgreSQL's comments."""

from __future__ import annotations

from collections.abc import Mapping

from teal_dagster.backends.comments import Comments
from teal_dagster.backends.postgres.base_session import PostgresBaseSession

_KINDS = {"v": "VIEW", "m": "MATERIALIZED VIEW", "f": "FOREIGN TABLE"}


class PostgresComments(Comments):
    session: PostgresBaseSession

    def read(self) -> dict[str, str]:
        oid = self.session.oid(self.relation)
        return dict(
            self.session.rows(f"""
                SELECT '', coalesce(obj_description({oid}, 'pg_class'), '')
                UNION ALL SELECT attname::text, coalesce(col_description(attrelid, attnum), '') FROM pg_attribute
                WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped""")
        )

    def write(self, comments: Mapping[str, str]) -> None:
        # Only the owner may, and a refusal must not cost the rows.
        with self.session.attempt():
            super().write(comments)

    def kind(self) -> str:
        code = self.session.value(f"SELECT relkind::text FROM pg_class WHERE oid = {self.session.oid(self.relation)}")
        return _KINDS.get(code, "TABLE")
