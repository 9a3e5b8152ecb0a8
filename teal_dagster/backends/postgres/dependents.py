"""Takes the project's views out of the way of a column change, and puts them back, in the same transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from teal_dagster.backends.comments import WHOLE
from teal_dagster.backends.draft import ABANDONED, Draft
from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.comments import PostgresComments
from teal_dagster.backends.postgres.link import LockTimeout
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.resolver import Relation


class Grants:
    """A relation's grants, also those on columns, and its comments, to carry over to its replacement."""

    def __init__(self, session: PostgresBaseSession, relation: Relation) -> None:
        self.session, self.relation = session, relation
        self.comments = PostgresComments(session, relation).read()
        self.grants = self._read()

    def _read(self) -> list[tuple[str, str, bool, str | None]]:
        oid = self.session.oid(self.relation)
        return self.session.rows(f"""
            SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable, name
            FROM (SELECT coalesce(relacl, acldefault('r', relowner)) AS acl, NULL AS name
                  FROM pg_class WHERE oid = {oid}
                  UNION ALL SELECT attacl, attname::text FROM pg_attribute WHERE attrelid = {oid}) AS lists,
                 aclexplode(acl)""")

    def restore(self) -> None:
        session, sql = self.session, self.session.sql(self.relation)
        # Default privileges may have given back what someone had revoked.
        me = session.value("SELECT oid::regrole::text FROM pg_roles WHERE rolname = current_user")
        for grantee in {grantee for _, grantee, _, _ in self._read()} - {me}:
            session.execute(f"REVOKE ALL ON {sql} FROM {grantee}")
        columns = {column.name for column in session.columns(self.relation)}
        for privilege, grantee, grantable, column in self.grants:
            if column is None or column in columns:
                what = f"{privilege} ({session.quote(column)})" if column else privilege
                session.execute(f"GRANT {what} ON {sql} TO {grantee}{' WITH GRANT OPTION' * grantable}")
        if kept := {name: text for name, text in self.comments.items() if text and name in (WHOLE, *columns)}:
            PostgresComments(session, self.relation).write(kept)


def view_options(session: PostgresBaseSession, view: Relation) -> str:
    """Return a view's WITH clause. Replacing the view would drop an option such as security_invoker."""
    options = session.value(f"SELECT array_to_string(reloptions, ', ') FROM pg_class WHERE oid = {session.oid(view)}")
    return f"WITH ({options})" if options else ""


@contextmanager
def views_set_aside(session: PostgresBaseSession, draft: Draft, columns: Collection[str] | None) -> Iterator[None]:
    """Drop the views that rest on these columns, or on any, and create them again after the block."""
    views = dependent_views(session, draft.relation, columns) if columns is None or columns else {}
    current = {view: draft.project_views(view) for view in views}
    if foreign := [str(view) for view, query in current.items() if query is None]:
        raise TealError(
            f"The change to {draft.relation} would break {', '.join(foreign)}, which this project does not own. "
            "Keep the columns and types that it uses, or drop it first."
        )
    saved = {view: (Grants(session, view), view_options(session, view)) for view in views}
    for view in reversed(views):
        session.execute(f"DROP VIEW {session.sql(view)}")
    yield
    for view, (grants, options) in saved.items():
        is_abandoned = current[view] == ABANDONED
        queries = [query for query in (views[view], current[view]) if query and query != ABANDONED]
        if not (error := _create(session, view, options, queries)):
            grants.restore()
        elif is_abandoned:
            session.notify(f"The change to {draft.relation} drops the view {view}, whose model was deleted.")
        else:
            raise TealError(
                f"The change would break the view {view}: {error}\nMend its SQL. If it needs changes to several "
                "models at once, drop it first; its own step creates it again."
            )


def dependent_views(
    session: PostgresBaseSession, relation: Relation, columns: Collection[str] | None
) -> dict[Relation, str]:
    """Return each view's stored definition, with a view after those it reads."""
    oid, on_columns = session.oid(relation), ""
    if columns:
        names = ", ".join(map(session.literal, columns))
        on_columns = (
            f"AND refobjsubid IN (SELECT attnum FROM pg_attribute WHERE attrelid = {oid} AND attname IN ({names}))"
        )
    uses = "pg_depend JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid"
    found = session.rows(f"""
        WITH RECURSIVE views(id, depth) AS (
            SELECT ev_class, 1 FROM {uses} WHERE refobjid = {oid} AND ev_class <> refobjid {on_columns}
            UNION SELECT ev_class, depth + 1 FROM views, {uses} WHERE refobjid = id AND ev_class <> id AND depth < 1000)
        SELECT nspname::text, relname::text, pg_get_viewdef(id)
        FROM views JOIN pg_class ON pg_class.oid = id JOIN pg_namespace ON pg_namespace.oid = relnamespace
        GROUP BY nspname, relname, id ORDER BY max(depth)""")
    return {Relation(schema, name): definition for schema, name, definition in found}


def _create(session: PostgresBaseSession, view: Relation, options: str, queries: list[str]) -> DatabaseError | None:
    """The stored definition comes first, as an edit has not passed its tests yet. But it may name a renamed column."""
    errors = []
    for query in queries:
        try:
            with session.attempt():
                session.execute(f"CREATE VIEW {session.sql(view)} {options} AS {query}")
            return None
        except LockTimeout:
            raise
        except DatabaseError as error:
            errors.append(error)
    return errors[-1]
