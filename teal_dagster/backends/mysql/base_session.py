"""MySQL's statements and catalog, on which its drafts and transfers are written."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from teal_dagster.backends.database import Database
from teal_dagster.backends.mysql import keys, types
from teal_dagster.backends.mysql.link import Link
from teal_dagster.backends.session import UTC_NAMES, RelationKind, Session, subquery, temporary_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation

# Where a server has one of these on, every table needs a primary key, temporary ones too.
_KEY_SETTINGS = "'sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key'"
_ROW_KEY = "_teal_row bigint unsigned NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"


class MySQLBaseSession(Session):
    text_type = types.EXACT_TEXT
    has_full_join = False

    def __init__(self, backend: Database, link: Link, notify: Callable[[str], None]) -> None:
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
        # Those of SELECT *.
        found = self.rows(f"SHOW FULL COLUMNS FROM {self.sql(relation)} WHERE Extra NOT LIKE '%INVISIBLE%'")
        names = [
            (name, kind.decode() if isinstance(kind, bytes) else kind, collation) for name, kind, collation, *_ in found
        ]
        return [
            Column(name, types.shared_type(f"{kind} COLLATE {collation}" if collation and kind != "json" else kind))
            for name, kind, collation in names
        ]

    def digests(self, relation: Relation) -> set[str]:
        names = (name for name, *_ in self.rows(f"SHOW COLUMNS FROM {self.sql(relation)}"))
        return {name for name in names if name.startswith(keys.DIGEST_PREFIX)}

    def key_terms(self, column: Column) -> list[str]:
        name = self.quote(column.name)
        return [name, *filter(None, [keys.digest(name, column.type)])]

    @cached_property
    def row_key(self) -> list[str]:
        """Define an invisible primary key, if the server wants one."""
        wanted = self.rows(f"SHOW VARIABLES WHERE Variable_name IN ({_KEY_SETTINGS}) AND Value = 'ON'")
        return [_ROW_KEY] if wanted else []

    def table_body(self, definitions: Sequence[str]) -> str:
        everything = [*definitions, *self.row_key]
        return f"({', '.join(everything)})" if everything else ""

    def stage(self, query: str, name: str | None = None) -> tuple[Relation, int]:
        table = Relation(None, name or temporary_name())
        return table, self.execute(f"CREATE TEMPORARY TABLE {self.sql(table)} {self.table_body([])} AS {query}")

    def create_keyed_table(self, relation: Relation, definition: str) -> None:
        self.execute(f"CREATE TABLE {self.sql(relation)} {self.table_body([definition])}")

    def describe(self, query: str) -> list[Column]:
        table, _ = self.stage(f"SELECT * FROM {subquery(query)} LIMIT 0")
        columns = self.columns(table)
        self.execute(f"DROP TEMPORARY TABLE {self.sql(table)}")
        return columns

    def type_of(self, name: str) -> SqlType:
        # CAST knows only a few types.
        table = Relation(None, temporary_name())
        self.execute(f"CREATE TEMPORARY TABLE {self.sql(table)} {self.table_body([f'c {name}'])}")
        (column,) = self.columns(table)
        self.execute(f"DROP TEMPORARY TABLE {self.sql(table)}")
        return column.type

    def column_names(self, query: str) -> list[str]:
        with self.link.running(f"SELECT * FROM {subquery(query)} LIMIT 0") as cursor:
            return [column[0] for column in cursor.description]

    def indexes(self, relation: Relation) -> list[Index]:
        found: dict[str, Index] = {}
        for name, repeats, field in self.rows(
            "SELECT index_name, non_unique, column_name FROM information_schema.statistics "
            f"WHERE {self._naming(relation)} ORDER BY seq_in_index"
        ):
            if not (field or "").startswith(keys.DIGEST_PREFIX):
                earlier = found[name].fields if name in found else ()
                found[name] = Index(name, not int(repeats), (*earlier, field or ""))
        return list(found.values())

    def type_name(self, wanted: SqlType) -> str | None:
        return types.type_name(wanted)

    def joinable(self, query: str) -> str:
        # With a limit it is stored, and the server gives it a key.
        return f"{query} LIMIT {2**63}"

    def exact_text(self, expression: str) -> str:
        # A digest, since long text is grouped by its start alone, and cannot be the key of a lookup.
        return f"SHA2({self.as_text(expression)}, 256)"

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

    def epoch_seconds(self, expression: str, kind: SqlType) -> str:
        # As a double, since a division of decimals rounds.
        if kind.family is Family.TIMESTAMPTZ:
            return f"FLOOR(UNIX_TIMESTAMP({expression})) * 1e0"
        return f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {expression}) / 1e6"

    def same(self, left: str, right: str, column: Column) -> str:
        sides = [f"{table}.{self.quote(column.name)}" for table in (left, right)]
        # By its bytes, or a collation would hide a change of case.
        return " <=> ".join(f"CAST({side} AS BINARY)" if column.type.family is Family.TEXT else side for side in sides)

    @contextmanager
    def driver_connection(self) -> Iterator[Any]:
        self.link.connection.autocommit(False)
        yield self.link.connection
        self.link.connection.commit()
