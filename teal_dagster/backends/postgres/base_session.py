"""PostgreSQL's statements and catalog, on which its drafts and transfers are written."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from teal_dagster.backends.database import Database
from teal_dagster.backends.postgres import privileges, types
from teal_dagster.backends.postgres.link import Link, PermissionDenied
from teal_dagster.backends.session import RelationKind, Session
from teal_dagster.backends.types import Column, SqlType
from teal_dagster.errors import Cancelled, DatabaseError, TealError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA, Relation

_KINDS: dict[str, RelationKind] = {"r": "table", "p": "table", "v": "view"}
# Below this the planner's guess is good enough.
_ROWS_WORTH_ANALYZING = 1000


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"teal {name}".encode()).digest()[:7])


class PostgresBaseSession(Session):
    # After waiting for a lock, each statement must see what its last holder committed.
    begin_statement = "BEGIN ISOLATION LEVEL READ COMMITTED"

    def __init__(self, backend: Database, link: Link, notify: Callable[[str], None]) -> None:
        super().__init__(backend)
        self.link, self.notify = link, notify
        #: Whether `retry_on_lock` is trying a change.
        self.retrying = False

    def execute(self, statement: str) -> int:
        with self._asking():
            return self.link.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._asking():
            return self.link.rows(query)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self.backend.raise_if_cancelled()
        try:
            yield
        except PermissionDenied as error:
            raise privileges.explained(self.link.backend, error) from None

    def interrupt(self) -> None:
        self.link.cancel()

    def undo(self) -> None:
        self.link.execute("ROLLBACK")

    @contextmanager
    def attempt(self, *, keep: bool = True) -> Iterator[None]:
        """Undo the block, and free its locks, if it fails or is not to be kept. The transaction goes on."""
        inside = self.in_transaction
        self.execute("SAVEPOINT teal" if inside else "BEGIN")
        done = False
        try:
            yield
            done = keep
        finally:
            if done:
                self.execute("RELEASE teal" if inside else "COMMIT")
            else:
                with suppress(TealError):
                    self.link.execute("ROLLBACK TO teal; RELEASE teal" if inside else "ROLLBACK")

    @contextmanager
    def turn(self, relation: Relation) -> Iterator[None]:
        key = lock_key(str(relation))
        if not self.value(f"SELECT pg_try_advisory_lock({key})"):
            if relation.name and not (relation.schema or "").startswith(BOOKKEEPING_SCHEMA):
                self.notify(f"Waiting for another step to finish with {relation}")
            self.execute(f"SELECT pg_advisory_lock({key})")
        try:
            yield
        finally:
            # A broken connection has lost its locks anyway.
            with suppress(DatabaseError, Cancelled):
                self.link.execute(f"SELECT pg_advisory_unlock({key})")

    def create_schema(self, name: str) -> None:
        # Looking first spares users the CREATE privilege on the database. IF NOT EXISTS is not safe beside others.
        found = f"SELECT 1 FROM pg_namespace WHERE nspname = {self.literal(name)}"
        if not self.rows(found):
            with self.turn(Relation(name, "")):
                if not self.rows(found):
                    self.execute(f"CREATE SCHEMA {self.quote(name)}")

    def oid(self, relation: Relation) -> str:
        """Return an expression for the relation's OID. It reads the catalog, which unlike a cache is never behind."""
        schema = "pg_my_temp_schema()"
        if relation.schema:
            schema = f"(SELECT oid FROM pg_namespace WHERE nspname = {self.literal(relation.schema)})"
        return f"(SELECT oid FROM pg_class WHERE relname = {self.literal(relation.name)} AND relnamespace = {schema})"

    def with_partitions(self, relation: Relation) -> str:
        """Return a subquery for the OIDs of a table and its partitions."""
        return f"(SELECT {self.oid(relation)} UNION SELECT relid::oid FROM pg_partition_tree({self.oid(relation)}))"

    def kind(self, relation: Relation) -> RelationKind | None:
        for (code,) in self.rows(f"SELECT relkind::text FROM pg_class WHERE oid = {self.oid(relation)}"):
            return _KINDS.get(code, "table")
        return None

    def has_rows(self, relation: Relation, condition: str = "1 = 1") -> bool:
        if super().has_rows(relation, condition):
            return True
        # A history that only looks empty would be built anew, and TRUNCATE ignores policies.
        oid = self.oid(relation)
        hidden = f"""
            SELECT row_security_active({oid}) AND sum(pg_relation_size(id)) > 0
            FROM {self.with_partitions(relation)} AS tables(id)"""
        if condition == "1 = 1" and self.value(hidden):
            raise TealError(
                f"Row level security shows this role no row of {relation}, so it cannot tell whether the table is "
                "empty. Give the role a policy that shows it every row."
            )
        return False

    def column_key(self, name: str) -> str:
        return name

    def columns(self, relation: Relation) -> list[Column]:
        found = self.rows(
            "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
            f"WHERE attrelid = {self.oid(relation)} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return [Column(name, types.shared_type(type_name)) for name, type_name in found]

    def describe(self, query: str) -> list[Column]:
        with self.attempt(keep=False):
            return self.columns(self.stage(f"{query}\nWITH NO DATA")[0])

    def column_names(self, query: str) -> list[str]:
        # Unlike a table, a result may have one name twice.
        with self._asking(), self.link.stream(f"SELECT * FROM ({query}\n) AS q LIMIT 0", copy=False) as (schema, _):
            return list(schema.names)

    def indexes(self, relation: Relation) -> list[Index]:
        found = self.rows(
            "SELECT relname::text, indisunique, "
            "ARRAY(SELECT pg_get_indexdef(indexrelid, n, true) FROM generate_series(1, indnkeyatts) AS n) "
            f"FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid WHERE indrelid = {self.oid(relation)}"
        )
        return [Index(name, unique, tuple(fields)) for name, unique, fields in found]

    def epoch_seconds(self, expression: str, kind: SqlType) -> str:
        return f"date_part('epoch', {expression})"

    def exact_text(self, expression: str) -> str:
        return f'({self.as_text(expression)} COLLATE "C")'

    def type_name(self, wanted: SqlType) -> str:
        return types.type_name(wanted)

    def analyze(self, relation: Relation, rows: int) -> None:
        """Gather statistics now: the next model reads the table before autovacuum would."""
        if rows >= _ROWS_WORTH_ANALYZING:
            # A tenth of the usual sample is enough to choose a join.
            self.execute(f"SET default_statistics_target = 10; ANALYZE {self.sql(relation)}")
            self.execute("RESET default_statistics_target")

    @contextmanager
    def driver_connection(self) -> Iterator[Any]:
        from adbc_driver_manager import dbapi

        self.link.reusable = False
        with dbapi.Connection(self.link.database, self.link.connection) as connection:
            yield connection
            connection.commit()
