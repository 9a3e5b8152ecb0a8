"""How a MySQL table changes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.mysql.base_session import MySQLBaseSession
from teal_dagster.backends.mysql.keys import digest, digest_name, indexed_length, is_exact
from teal_dagster.backends.mysql.transfer import fill
from teal_dagster.backends.mysql.types import EXACT_COLLATION
from teal_dagster.backends.session import subquery, temporary_name
from teal_dagster.backends.types import Column, Family
from teal_dagster.errors import TealError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation


class MySQLDraft(AsideDraft):
    """Changes of rows go into an InnoDB transaction. A change of shape would commit it, so that happens aside."""

    session: MySQLBaseSession

    def create_empty(self, columns: Sequence[Column]) -> None:
        # Spelled out, as CREATE TABLE AS would make the column of a constant NOT NULL.
        definitions = [f"{self.session.quote(column.name)} {column.type.name} NULL" for column in columns]
        self.session.execute(f"CREATE TABLE {self.sql} {self.session.table_body(definitions)}")

    def create_copy(self) -> None:
        target = self.session.sql(self.target)
        if row_key := self._missing_row_key(self.target):
            self.session.execute(f"ALTER TABLE {target} {row_key[0]}")
        self.session.execute(f"CREATE TABLE {self.sql} LIKE {target}")
        self.session.execute(f"INSERT INTO {self.sql} SELECT * FROM {target}")

    def _missing_row_key(self, table: Relation) -> list[str]:
        """A server that has since come to require a primary key would neither copy nor alter a table without one."""
        missing = self.session.row_key and all(index.name != "PRIMARY" for index in self.session.indexes(table))
        return [f"ADD {definition}" for definition in self.session.row_key if missing]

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

    def load_table(self, frame: Frame, columns: Sequence[Column], own_indexes: Collection[str]) -> int:
        self._refuse_attachments()
        self.start_empty(columns)
        return fill(self.session, self.relation, [column.name for column in columns], frame)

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
            self._alter(changes)

    def _keeping_collation(self, column: Column) -> str:
        stored = next(one.type for one in self.session.columns(self.relation) if one.name == column.name)
        if column.type.family is not Family.TEXT or "COLLATE" not in stored.name:
            return column.type.name
        return f"{column.type.name.split()[0]} COLLATE {stored.name.split()[-1]}"

    def create_index(self, index: Index) -> None:
        self.step_aside()
        self._alter(self._adding(index, self.session.columns(self.relation)))

    def _alter(self, changes: Sequence[str]) -> None:
        self.session.execute(f"ALTER TABLE {self.sql} {', '.join(changes)}")

    def _adding(self, index: Index, columns: Sequence[Column]) -> list[str]:
        """Return the changes that add an index, and the digests that make it exact."""
        quote, stored = self.session.quote, self.session.digests(self.relation)
        by_field = {quote(column.name): column for column in columns}
        changes, parts = [], []
        for field in index.fields:
            name = field.removesuffix(" DESC").removesuffix(" ASC")
            if not (column := by_field.get(name)) or not (length := indexed_length(column.type)):
                parts.append(field)
                continue
            parts.append(f"{name}({length}){field.removeprefix(name)}")
            if index.unique:
                parts.append(hidden := digest_name(column))
                if hidden not in stored:
                    changes.append(f"ADD {hidden} binary(32) AS ({digest(name, column.type)}) STORED INVISIBLE")
        return [*changes, f"ADD {'UNIQUE ' * index.unique}INDEX {quote(index.name)} ({', '.join(parts)})"]

    def prepare_keys(self, keys: Sequence[Column], own_indexes: Collection[str]) -> None:
        # In place, since no row changes, and a table with a trigger could not be swapped.
        session, quote = self.session, self.session.quote
        exact = {key.name.lower() for key in keys if is_exact(key.type)}
        columns, changes = session.columns(self.relation), []
        for at, column in enumerate(columns):
            if column.name.lower() in exact and column.type.family is Family.TEXT and not is_exact(column.type):
                kind = replace(column.type, name=f"{column.type.name.split()[0]} COLLATE {EXACT_COLLATION}")
                columns[at] = replace(column, type=kind)
                changes.append(f"MODIFY {quote(column.name)} {kind.name} NULL")
        wanted = {digest_name(key) for key in self._stored_keys(keys, columns) if indexed_length(key.type)}
        if changes or not wanted <= session.digests(self.relation):
            if changes := [*changes, *self._missing_row_key(self.relation)]:
                self._alter(changes)
            names = {key.name.lower() for key in keys}
            for index in session.indexes(self.relation):
                fields = {field.lower() for field in index.fields}
                if index.name in own_indexes and index.unique and names <= fields and "" not in fields:
                    again = replace(index, fields=tuple(map(quote, index.fields)))
                    self._alter([f"DROP INDEX {quote(index.name)}", *self._adding(again, columns)])

    @staticmethod
    def _stored_keys(keys: Sequence[Column], stored: Sequence[Column]) -> list[Column]:
        names = {key.name.lower() for key in keys}
        return [column for column in stored if column.name.lower() in names]

    def same_key(self, keys: Sequence[Column], table: str = "t") -> str:
        quote, digests, tests = self.session.quote, self.session.digests(self.relation), []
        for key in self._stored_keys(keys, self.session.columns(self.relation)):
            new, old = f"b.{quote(key.name)}", f"{table}.{quote(key.name)}"
            tests.append(f"{new} = {old}")
            if value := digest(new, key.type):
                # Only a unique index has stored digests.
                stored = f"{table}.{digest_name(key)}" if digest_name(key) in digests else digest(old, key.type)
                tests.append(f"{stored} = {value}")
        return " AND ".join(tests)

    def unmatched(self, keys: Sequence[Column], query: str, matching: str) -> str:
        # Not NOT EXISTS, for which the server may read the whole table.
        match = f"SELECT 1 FROM {self.sql} AS t WHERE {self.same_key(keys)} AND {matching} LIMIT 1"
        return f"SELECT b.* FROM {subquery(query, 'b')} WHERE ({match}) IS NULL"

    def delete_keys(self, keys: Sequence[Column], query: str) -> int:
        # The table has no alias, which would need a default database.
        join = f"{subquery(query, 'b')} STRAIGHT_JOIN {self.sql} ON {self.same_key(keys, self.sql)}"
        self._change_rows()
        return self.session.execute(f"DELETE {self.sql} FROM {join}")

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

    def update_unmatched(
        self, assignment: str, condition: str, keys: Sequence[Column], query: str, matching: str
    ) -> int:
        # The query's rows have no index, so a search of them for each stored row would be quadratic. They look up the
        # table's instead, and leave the keys that they find in a table that has one.
        matched = temporary_name()
        parts = ", ".join(f"SHA2(t.{self.session.quote(key.name)}, 256)" for key in keys)
        key = f"UNHEX(SHA2(CONCAT({parts}), 256))"
        self.session.execute(
            f"CREATE TEMPORARY TABLE {matched} (found binary(32) PRIMARY KEY) SELECT DISTINCT {key} AS found "
            f"FROM {subquery(query, 'b')} STRAIGHT_JOIN {self.sql} AS t "
            f"ON {self.same_key(keys)} AND {condition} AND {matching}"
        )
        absent = f"(SELECT 1 FROM {matched} AS m WHERE m.found = {key}) IS NULL"
        return self.update(assignment, f"{condition} AND {absent}")

    def merge(self, columns: Sequence[Column], keys: Sequence[Column], query: str) -> None:
        # Not ON DUPLICATE KEY, which any other unique index would trigger too.
        matching = self.same_key(keys)
        self._change_rows()
        changes = ", ".join(f"t.{name} = b.{name}" for name in (self.session.quote(one.name) for one in columns))
        self.session.execute(f"UPDATE ({query}) AS b STRAIGHT_JOIN {self.sql} AS t ON {matching} SET {changes}")
        absent = f"LEFT JOIN {self.sql} AS t ON {matching} WHERE t.{self.session.quote(keys[0].name)} IS NULL"
        self.append(columns, f"SELECT b.* FROM ({query}) AS b {absent}")
