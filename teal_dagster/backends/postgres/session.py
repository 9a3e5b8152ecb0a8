"""A PostgreSQL session."""

from __future__ import annotations

import re

from teal_dagster.backends.postgres import publications, transfer
from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.comments import PostgresComments
from teal_dagster.backends.postgres.draft import PostgresDraft
from teal_dagster.backends.postgres.grants import PostgresGrants
from teal_dagster.backends.postgres.inspector import PostgresInspector
from teal_dagster.backends.postgres.locks import retry_on_lock
from teal_dagster.project.resolver import Relation

_LOCKS_OUT_READERS = re.compile(r"(TRUNCATE|ALTER|DROP|REFRESH|CLUSTER|REINDEX|CREATE\s+OR\s+REPLACE\s+VIEW)\b", re.I)


class PostgresSession(PostgresBaseSession):
    draft_class = PostgresDraft
    comments_class = PostgresComments
    grants_class = PostgresGrants
    inspector_class = PostgresInspector
    export = transfer.export
    load = transfer.load

    def perform(self, statement: str) -> int:
        if _LOCKS_OUT_READERS.match(statement):
            return retry_on_lock(self, "a table or view of the script", lambda: self.execute(statement))
        rows = self.execute(statement)
        # The driver counts the rows that a query returns as written.
        return 0 if statement[:6].upper() == "SELECT" else rows

    def allow_updates(self, relation: Relation) -> None:
        publications.ensure_replica_identity(self, relation)
