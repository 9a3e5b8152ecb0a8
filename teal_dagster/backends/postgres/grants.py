"""PostgreSQL's grants. Where a role may not grant something, the server only warns, so each grant is checked."""

from __future__ import annotations

from teal_dagster.backends.grants import Grants
from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.errors import DatabaseError
from teal_dagster.project.resolver import Relation


class PostgresGrants(Grants):
    session: PostgresBaseSession

    def spell(self, role: str) -> str:
        return "PUBLIC" if _is_public(role) else self.session.quote(role)

    def prepare(self, role: str) -> None:
        session, schema = self.session, self.relation.schema or ""
        name = session.literal("public" if _is_public(role) else role)
        may_use = f"SELECT has_schema_privilege({name}, {session.literal(schema)}, 'USAGE')"
        if not session.value(may_use):
            # Of two grants on one schema at a time, one would fail.
            with session.turn(Relation(schema, "")):
                session.execute(f"GRANT USAGE ON SCHEMA {session.quote(schema)} TO {self.spell(role)}")
            if not session.value(may_use):
                raise DatabaseError(f"Its usage of the schema {schema} must be granted by the schema's owner.", "")

    def is_granted(self, role: str) -> bool:
        session = self.session
        grantee = "0" if _is_public(role) else f"(SELECT oid FROM pg_roles WHERE rolname = {session.literal(role)})"
        return bool(
            session.rows(f"""
                SELECT 1 FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
                WHERE oid = {session.oid(self.relation)} AND privilege_type = 'SELECT' AND grantee = {grantee}""")
        )

    def grant(self, role: str) -> None:
        super().grant(role)
        if not self.is_granted(role):
            raise DatabaseError(f"Only the owner of {self.relation} may grant that.", "")


def _is_public(role: str) -> bool:
    return role.lower() == "public"
