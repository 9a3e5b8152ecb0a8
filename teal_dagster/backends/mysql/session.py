"""A MySQL session."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.backends.base import Relation
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.mysql import transfer, types
from teal_dagster.backends.mysql.link import Link
from teal_dagster.backends.session import UTC_NAMES, RelationKind, Session, subquery
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.model import Index

if TYPE_CHECKING:
    from teal_dagster.backends.mysql import MySQL

# An index takes only the start of a long text. Two keys that differ later than this fail as duplicates.
_INDEXED_LENGTH = 255


class MySQLDraft(AsideDraft):
    """Changes of rows go into an InnoDB transaction. A change of shape would commit it, so that happens aside."""

    def create_empty(self, columns: Sequence[Column]) -> None:
        # Spelled out, as CREATE TABLE AS would make the column of a constant NOT NULL.
        definitions = ", ".join(f"{self.session.quote(column.name)} {column.type.name} NULL" for column in columns)
        self.session.execute(f"CREATE TABLE {self.sql} ({definitions})")

    def create_copy(self) -> None:
        target = self.session.sql(self.target)
        self.session.execute(f"CREATE TABLE {self.sql} LIKE {target}")
        self.session.execute(f"INSERT INTO {self.sql} SELECT * FROM {target}")

    def swap(self) -> None:
        target, old = self.session.sql(self.target), self.session.sql(self.scratch("old"))
        self.session.execute(f"RENAME TABLE {f'{target} TO {old}, ' if self.stored else ''}{self.sql} TO {target}")

    def proof(self) -> str | None:
        return self.relation.name if self.is_aside else None

    def was_published(self, proof: str) -> bool:
        return not self.session.kind(Relation(self.target.schema, proof))

    def step_aside(self) -> None:
        if not self.is_aside:
            self._refuse_attachments()
        super().step_aside()

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        self._refuse_attachments()
        return super().replace_table(query, own_indexes)

    def _refuse_attachments(self) -> None:
        """Triggers and foreign keys would stay with the old table, and be dropped with it."""
        schema, name = self.session.literal(self.target.schema or ""), self.session.literal(self.target.name)
        found = self.stored and self.session.rows(
            "SELECT trigger_name FROM information_schema.triggers "
            f"WHERE event_object_schema = {schema} AND event_object_table = {name} UNION ALL "
            "SELECT constraint_name FROM information_schema.referential_constraints "
            f"WHERE (constraint_schema = {schema} AND table_name = {name}) "
            f"OR (unique_constraint_schema = {schema} AND referenced_table_name = {name})"
        )
        if found:
            raise TealError(
                f"Rebuilding {self.target} would lose the trigger or foreign key {found[0][0]}. Drop it first."
            )

    def alter(self, added: Sequence[Column], retyped: Sequence[Column], dropped_indexes: Collection[str]) -> None:
        quote = self.session.quote
        changes = [f"DROP INDEX {quote(name)}" for name in dropped_indexes]
        changes += [f"MODIFY {quote(one.name)} {self._keeping_collation(one)} NULL" for one in retyped]
        changes += [f"ADD {quote(column.name)} {column.type.name} NULL" for column in added]
        if changes:
            self.step_aside()
            self.session.execute(f"ALTER TABLE {self.sql} {', '.join(changes)}")

    def _keeping_collation(self, column: Column) -> str:
        stored = next(one.type for one in self.session.columns(self.relation) if one.name == column.name)
        if column.type.family is not Family.TEXT or "COLLATE" not in stored.name:
            return column.type.name
        return f"{column.type.name.split()[0]} COLLATE {stored.name.split()[-1]}"

    def create_index(self, index: Index) -> None:
        self.step_aside()
        lengthy = (
            one for one in self.session.columns(self.relation) if one.type.name.split()[0].endswith(("text", "blob"))
        )
        cut = {(name := self.session.quote(one.name)): f"{name}({_INDEXED_LENGTH})" for one in lengthy}
        super().create_index(replace(index, fields=tuple(cut.get(field, field) for field in index.fields)))

    def _change_rows(self) -> None:
        if not self.is_aside and not self.session.in_transaction:
            self.session.begin()

    def append(self, columns: Sequence[Column], query: str) -> int:
        self._change_rows()
        return super().append(columns, query)

    def delete(self, condition: str) -> int:
        self._change_rows()
        return super().delete(condition)

    def update(self, assignment: str, condition: str) -> int:
        self._change_rows()
        return super().update(assignment, condition)

    def merge(self, columns: Sequence[Column], keys: Sequence[Column], query: str) -> None:
        # Not ON DUPLICATE KEY, which any other unique index would trigger too.
        self._change_rows()
        matching = " AND ".join(f"t.{name} = b.{name}" for name in (self.session.quote(key.name) for key in keys))
        changes = ", ".join(f"t.{name} = b.{name}" for name in (self.session.quote(one.name) for one in columns))
        self.session.execute(f"UPDATE {self.sql} AS t JOIN ({query}) AS b ON {matching} SET {changes}")
        absent = f"LEFT JOIN {self.sql} AS t ON {matching} WHERE t.{self.session.quote(keys[0].name)} IS NULL"
        self.append(columns, f"SELECT b.* FROM ({query}) AS b {absent}")


class MySQLSession(Session):
    draft_class = MySQLDraft
    text_type = types.EXACT_TEXT

    def __init__(self, backend: MySQL, link: Link, notify: Callable[[str], None]) -> None:
        super().__init__(backend)
        self.link, self.notify = link, notify
        self._zone: tzinfo = UTC

    def execute(self, statement: str) -> int:
        self.backend.raise_if_cancelled()
        return self.link.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        self.backend.raise_if_cancelled()
        with self.link.running(query) as cursor:
            return list(cursor.fetchall())

    def interrupt(self) -> None:
        self.link.cancel()

    def undo(self) -> None:
        self.link.execute("ROLLBACK")

    def use_time_zone(self, zone: str) -> None:
        # An offset needs no time zone tables.
        name = "+00:00" if zone in UTC_NAMES else zone
        try:
            self.execute(f"SET time_zone = {self.literal(name)}")
        except DatabaseError as error:
            if "time zone" not in str(error):
                raise
            raise TealError(
                f"The server does not know the time zone {zone}, since its time zone tables are empty or out of date. "
                "Have them loaded with mysql_tzinfo_to_sql (on MariaDB, mariadb-tzinfo-to-sql)."
            ) from None
        self._zone = ZoneInfo(zone)

    @contextmanager
    def _in_utc(self) -> Iterator[None]:
        before = self.literal(self.value("SELECT @@time_zone"))
        self.execute("SET time_zone = '+00:00'")
        try:
            yield
        finally:
            with suppress(TealError):
                self.link.execute(f"SET time_zone = {before}")

    @contextmanager
    def turn(self, relation: Relation) -> Iterator[None]:
        name = self.literal("teal " + hashlib.sha256(str(relation).lower().encode()).hexdigest()[:40])
        if not self.value(f"SELECT GET_LOCK({name}, 1)"):
            self.notify(f"Waiting for another step to finish with {relation}")
            while not self.value(f"SELECT GET_LOCK({name}, 1)"):
                pass
        try:
            yield
        finally:
            with suppress(TealError):
                self.link.execute(f"DO RELEASE_LOCK({name})")

    def create_schema(self, name: str) -> None:
        # Looking first spares users the CREATE privilege, and a wait behind others' DDL.
        if not self.rows(f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.literal(name)}"):
            self.execute(f"CREATE DATABASE IF NOT EXISTS {self.quote(name)} CHARACTER SET utf8mb4")

    def _naming(self, relation: Relation) -> str:
        return f"table_schema = {self.literal(relation.schema or '')} AND table_name = {self.literal(relation.name)}"

    def kind(self, relation: Relation) -> RelationKind | None:
        for (kind,) in self.rows(f"SELECT table_type FROM information_schema.tables WHERE {self._naming(relation)}"):
            return "view" if kind == "VIEW" else "table"
        return None

    def columns(self, relation: Relation) -> list[Column]:
        found = self.rows(f"SHOW FULL COLUMNS FROM {self.sql(relation)}")
        names = [
            (name, kind.decode() if isinstance(kind, bytes) else kind, collation) for name, kind, collation, *_ in found
        ]
        return [
            Column(name, types.shared_type(f"{kind} COLLATE {collation}" if collation and kind != "json" else kind))
            for name, kind, collation in names
        ]

    def describe(self, query: str) -> list[Column]:
        table, _ = self.stage(f"SELECT * FROM {subquery(query)} LIMIT 0")
        columns = self.columns(table)
        self.execute(f"DROP TEMPORARY TABLE {self.sql(table)}")
        return columns

    def column_names(self, query: str) -> list[str]:
        with self.link.running(f"SELECT * FROM {subquery(query)} LIMIT 0") as cursor:
            return [column[0] for column in cursor.description]

    def indexes(self, relation: Relation) -> list[Index]:
        found: dict[str, Index] = {}
        for name, repeats, field in self.rows(
            "SELECT index_name, non_unique, column_name FROM information_schema.statistics "
            f"WHERE {self._naming(relation)} ORDER BY seq_in_index"
        ):
            found[name] = Index(name, not int(repeats), (*(found[name].fields if name in found else ()), field or ""))
        return list(found.values())

    def type_name(self, wanted: SqlType) -> str | None:
        return types.type_name(wanted)

    def cast(self, expression: str, type_name: str) -> str:
        return f"CAST({expression} AS {types.cast_target(type_name)})"

    def moment(self, value: datetime, kind: SqlType) -> str:
        # A literal takes no offset.
        shown = value.astimezone(self._zone) if kind.family is Family.TIMESTAMPTZ and value.tzinfo else value
        return super().moment(shown, replace(kind, family=Family.TIMESTAMP))

    def within(self, expression: str, kind: SqlType, start: datetime, end: datetime) -> str:
        if kind.family is not Family.TIMESTAMPTZ:
            return super().within(expression, kind, start, end)
        # A comparison goes by the wall clock, which shows an hour twice. It stays, a day wider, for an index to use.
        near = super().within(expression, kind, start - timedelta(days=1), end + timedelta(days=1))
        seconds = f"UNIX_TIMESTAMP({expression})"
        return f"{near} AND {seconds} >= {start.timestamp():f} AND {seconds} < {end.timestamp():f}"

    def same(self, left: str, right: str, column: Column) -> str:
        sides = [f"{table}.{self.quote(column.name)}" for table in (left, right)]
        # By its bytes, or a collation would hide a change of case.
        return " <=> ".join(f"CAST({side} AS BINARY)" if column.type.family is Family.TEXT else side for side in sides)

    @contextmanager
    def export(
        self, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
    ) -> Iterator[Frame]:
        with self._in_utc(), transfer.export(self, relation, columns, condition) as frame:
            yield frame

    def load(self, name: str, frame: Frame) -> Relation:
        return transfer.load(self, Relation(None, name), frame)

    @contextmanager
    def driver_connection(self) -> Iterator[Any]:
        self.link.connection.autocommit(False)
        yield self.link.connection
        self.link.connection.commit()
