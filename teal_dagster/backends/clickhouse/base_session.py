"""ClickHouse's statements and catalog, on which its drafts and transfers are written."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from teal_dagster.backends.clickhouse import types
from teal_dagster.backends.clickhouse.lease import Lease
from teal_dagster.backends.clickhouse.link import Link
from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.backends.session import UTC_NAMES, RelationKind, Session, subquery, temporary_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation

ENGINE = "ENGINE = MergeTree ORDER BY tuple()"


class ClickHouseBaseSession(Session):
    text_type = "Nullable(String)"
    backend: EmbeddedBackend

    def __init__(self, backend: EmbeddedBackend, link: Link, notify: Callable[[str], None]) -> None:
        super().__init__(backend)
        self.link, self.notify = link, notify
        self.leases: list[Lease] = []
        #: The session's time zone, where it is not the server's.
        self.zone = ""

    def execute(self, statement: str) -> int:
        self.backend.raise_if_cancelled()
        self.link.execute(statement)
        return 0

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        self.backend.raise_if_cancelled()
        return self.link.rows(query)

    def use_time_zone(self, zone: str) -> None:
        servers = self.value("SELECT serverTimezone()")
        self.zone = "" if zone == servers or {zone, servers} <= {*UTC_NAMES} else zone
        self.execute(f"SET session_timezone = {self.literal(self.zone)}")

    def define(self, statement: str) -> None:
        """Run DDL. A column without a zone would keep the session's, for every reader, until the server restarts."""
        if self.zone:
            self.execute("SET session_timezone = ''")
        try:
            self.execute(statement)
        finally:
            if self.zone:
                self.link.execute(f"SET session_timezone = {self.literal(self.zone)}")

    def interrupt(self) -> None:
        self.link.cancel()

    def begin(self) -> None:
        """There are no transactions. Drafts swap, and what else would need one is refused as the project loads."""

    commit = undo = begin

    @contextmanager
    def read_only(self) -> Iterator[None]:
        # For the rest of the session.
        self.execute("SET readonly = 2")
        yield

    @contextmanager
    def turn(self, relation: Relation) -> Iterator[None]:
        if self.backend.locks_a_file:
            with self.backend.file.locks[str(relation)]:
                yield
            return
        lease = Lease(self.link, str(relation))
        with lease.held(lambda: self.notify(f"Waiting for another step to finish with {relation}")):
            self.leases.append(lease)
            try:
                yield
            finally:
                self.leases.remove(lease)

    def create_schema(self, name: str) -> None:
        if not self.value(f"SELECT count() FROM system.databases WHERE name = {self.literal(name)}"):
            self.execute(f"CREATE DATABASE IF NOT EXISTS {self.quote(name)} ENGINE = Atomic")

    def fact(self, relation: Relation, expression: str) -> str | None:
        naming = f"database = {self.literal(relation.schema or '')} AND name = {self.literal(relation.name)}"
        return next(
            (str(fact) for (fact,) in self.rows(f"SELECT {expression} FROM system.tables WHERE {naming}")), None
        )

    def kind(self, relation: Relation) -> RelationKind | None:
        engine = self.fact(relation, "engine")
        return None if engine is None else "view" if engine == "View" else "table"

    def column_key(self, name: str) -> str:
        return name

    def columns(self, relation: Relation) -> list[Column]:
        return [
            Column(name, types.shared_type(kind))
            for name, kind, *_ in self.rows(f"DESCRIBE TABLE {self.sql(relation)}")
        ]

    def describe(self, query: str) -> list[Column]:
        found = [Column(name, types.shared_type(kind)) for name, kind, *_ in self.rows(f"DESCRIBE ({query}\n)")]
        return [replace(one, type=replace(one.type, name=types.nullable(one.type.name))) for one in found]

    def type_of(self, name: str) -> SqlType:
        return self.describe(f"SELECT defaultValueOfTypeName({self.literal(name)}) AS c")[0].type

    def definitions(self, columns: Sequence[Column]) -> str:
        return ", ".join(f"{self.quote(column.name)} {column.type.name}" for column in columns)

    def stage(self, query: str, name: str | None = None) -> tuple[Relation, int]:
        table = self.create_temporary(name or temporary_name(), self.describe(query))
        self.execute(f"INSERT INTO {self.sql(table)} {query}")
        return table, self.count(table)

    def create_temporary(self, name: str, columns: Sequence[Column]) -> Relation:
        # On disk: the default engine would hold it all in memory.
        self.execute(f"CREATE TEMPORARY TABLE {self.quote(name)} ({self.definitions(columns)}) {ENGINE}")
        return Relation(None, name)

    def indexes(self, relation: Relation) -> list[Index]:
        return []

    def type_name(self, wanted: SqlType) -> str | None:
        return types.type_name(wanted)

    def moment(self, value: datetime, kind: SqlType) -> str:
        if kind.family is Family.TIMESTAMPTZ:
            value = value.astimezone(UTC)
        # The zone is spelled out, since a mutation runs outside the session.
        name = types.type_name(kind, self.zone) or ""
        return self.cast(self.literal(value.replace(tzinfo=None).isoformat(" ")), name)

    def absent(self, value: str, table: str, column: str) -> str:
        return f"{value} NOT IN (SELECT p.{column} FROM {table} AS p WHERE p.{column} IS NOT NULL)"

    def renamed(self, query: str, aliases: Sequence[str], select_list: str) -> str:
        return f"SELECT {select_list} FROM {subquery(query, 'q(' + ', '.join(aliases) + ')')}"

    def create_keyed_table(self, relation: Relation, definition: str) -> None:
        engine = "ENGINE = ReplacingMergeTree ORDER BY model SETTINGS allow_nullable_key = 1"
        self.execute(f"CREATE TABLE IF NOT EXISTS {self.sql(relation)} ({definition}) {engine}")

    def latest(self, relation: Relation) -> str:
        return f"{self.sql(relation)} FINAL"

    def put(self, relation: Relation, key: str, values: str, *, replacing: bool) -> None:
        self.execute(f"INSERT INTO {self.sql(relation)} SELECT {key}, {values}")

    @contextmanager
    def driver_connection(self) -> Iterator[Any]:
        yield self.link.client
