"""PostgreSQL updates and deletes the rows of a published table only if the table has a replica identity."""

from __future__ import annotations

from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.locks import retry_on_lock
from teal_dagster.project.resolver import Relation

# Not pg_publication_tables, which waits for a lock on every published table. Schemas can be published from version 15.
_PUBLISHED_WITHOUT_IDENTITY = """
    SELECT nspname::text, relname::text FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE c.oid IN {tables} AND relkind = 'r' AND relreplident IN ('d', 'i')
    AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
        AND CASE relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END)
    AND EXISTS (
        SELECT FROM pg_publication WHERE puballtables AND (pubupdate OR pubdelete)
        UNION ALL
        SELECT FROM pg_class AS listed JOIN pg_depend ON refobjid IN (listed.oid, listed.relnamespace)
        WHERE listed.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)))
        AND classid IN (to_regclass('pg_publication_rel'), to_regclass('pg_publication_namespace')))"""


def ensure_replica_identity(session: PostgresBaseSession, relation: Relation) -> None:
    """The identity is the whole row: a unique index would do only if its columns were NOT NULL."""
    if not session.rows("SELECT 1 FROM pg_publication WHERE pubupdate OR pubdelete"):
        return
    lacking = session.rows(_PUBLISHED_WITHOUT_IDENTITY.format(tables=session.with_partitions(relation)))
    if changes := [f"ALTER TABLE {session.sql(Relation(*names))} REPLICA IDENTITY FULL" for names in lacking]:
        retry_on_lock(session, relation, lambda: session.execute("; ".join(changes)))
