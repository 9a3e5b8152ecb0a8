"""Rebuilds a PostgreSQL relation in place, which keeps its grants, other people's indexes and the views on it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from teal_dagster.backends.batches import spooled
from teal_dagster.backends.draft import Draft
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.postgres import transfer
from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.dependents import Grants, dependent_views, view_options, views_set_aside
from teal_dagster.backends.postgres.locks import retry_on_lock
from teal_dagster.backends.session import subquery, temporary_name
from teal_dagster.backends.types import Column
from teal_dagster.errors import TealError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation

# Any number will do that all releases share.
_SHAPE_LOCK = 0x7465616C


class PostgresDraft(Draft):
    session: PostgresBaseSession

    def drop(self) -> None:
        if self.stored:
            self._protect_policies("Dropping it")
            self._locking(super().drop)
        if self.stored == "view" and self.target.env:
            self.session.execute(f"DROP FUNCTION IF EXISTS {self._function}")

    def move(self, to: Relation, indexes: Mapping[str, str]) -> None:
        session = self.session

        def rename(kind: str, schema: str | None, old: str, new: str) -> None:
            session.execute(f"ALTER {kind} {session.sql(Relation(schema, old))} RENAME TO {session.quote(new)}")

        def change() -> None:
            # By way of spare names, since the old ones may be taken in the new schema, and the new ones in the old.
            found = [index.name for index in session.indexes(self.target) if index.name in indexes]
            spare = temporary_name()
            names = [("TABLE", self.target.name, spare, to.name)]
            names += [("INDEX", name, temporary_name(), indexes[name]) for name in found]
            for kind, old, between, _ in names:
                rename(kind, self.target.schema, old, between)
            if to.schema != self.target.schema:
                table = session.sql(Relation(self.target.schema, spare))
                session.execute(f"ALTER TABLE {table} SET SCHEMA {session.quote(to.schema or '')}")
            for kind, _, between, new in names:
                rename(kind, to.schema, between, new)

        if self.stored:
            self._locking(change)

    def truncate(self) -> None:
        self._locking(super().truncate)

    def create_index(self, index: Index) -> None:
        self._locking(partial(super().create_index, index))

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        session = self.session
        if not self.stored:
            rows = session.execute(f"CREATE TABLE {self.sql} AS {query}")
        else:
            new = session.describe(query)
            old = self._expect_shape(new)
            # Staged first, so that readers wait only for the copy, and a model that reads itself sees its rows.
            staged, rows = session.stage(query)
            source = f"SELECT * FROM {session.sql(staged)}"
            if self.stored == "view":
                self._locking(lambda: self._recreate(f"CREATE TABLE {self.sql} AS {source}"))
            else:
                self._locking(lambda: self._empty_and_reshape(old, new, own_indexes))
                self.append(new, source)
            session.execute(f"DROP TABLE {session.sql(staged)}")
        session.analyze(self.relation, rows)
        return rows

    def load_table(self, frame: Frame, columns: Sequence[Column], own_indexes: Collection[str]) -> int:
        if self.stored == "view":
            return super().load_table(frame, columns, own_indexes)
        session, new, rows = self.session, list(columns), 0
        if transfer.lands_as_it_is(frame, new) and self._takes_copy():
            if self.stored and not frame.is_at_hand:
                # Readers must not wait for a slow source.
                with frame.reading() as reader:
                    frame = replace(frame, batches=iter(spooled(reader)))
            self._make_empty(new, own_indexes)
            rows, left = transfer.copy_into(session, self.relation, new, frame)
            source = left and self._loaded(left, new)
        else:
            source = self._loaded(frame, new)
            self._make_empty(new, own_indexes)
        if source:
            rows += self.append(new, source)
        session.analyze(self.relation, rows)
        return rows

    def _takes_copy(self) -> bool:
        """COPY is refused under row security, and passes by rules and identity columns, which INSERT respects."""
        return not self.session.rows(f"""
            SELECT 1 FROM pg_class WHERE oid = {self.session.oid(self.relation)}
            AND (relrowsecurity OR relhasrules OR relkind NOT IN ('r', 'p')
            OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attidentity = 'a'))""")

    def _make_empty(self, new: list[Column], own_indexes: Collection[str]) -> None:
        if self.stored:
            old = self._expect_shape(new)
            self._locking(lambda: self._empty_and_reshape(old, new, own_indexes))
        else:
            definitions = ", ".join(f"{self.session.quote(column.name)} {column.type.name}" for column in new)
            self.session.execute(f"CREATE TABLE {self.sql} ({definitions})")

    def _expect_shape(self, new: Sequence[Column]) -> list[Column]:
        """Return the stored columns."""
        old = self.session.columns(self.relation)
        if self.stored == "view" or _shape(old) != _shape(new):
            self._lock_shapes()
        return old

    def replace_view(self, query: str) -> None:
        session = self.session
        options = view_options(session, self.relation) if self.stored == "view" else ""
        statement = f"CREATE OR REPLACE VIEW {self.sql} {options} AS {query}"
        old = _shape(session.columns(self.relation)) if self.stored == "view" else None
        if not self.stored or (old and _shape(session.describe(query))[: len(old)] == old):
            self._locking(lambda: session.execute(statement))
        else:
            self._protect_row_security()
            self._lock_shapes()
            self._locking(lambda: self._recreate(statement))

    def replace_unbound_view(self, query: str) -> None:
        """PostgreSQL does not look into the text of a function for what it depends on, and still inlines it."""
        session = self.session
        columns = session.describe(query)
        body = session.literal(f"SELECT {session.names(columns)} FROM {subquery(query)}")
        types = ", ".join(f"{session.quote(column.name)} {column.type.name}" for column in columns)
        self.drop()
        session.execute(
            f"CREATE OR REPLACE FUNCTION {self._function} RETURNS SETOF record LANGUAGE sql STABLE AS {body}"
        )
        session.execute(f"CREATE VIEW {self.sql} AS SELECT * FROM {self._function} AS q({types})")

    @property
    def _function(self) -> str:
        name = f"_teal_view_{hashlib.sha256(self.target.name.encode()).hexdigest()[:16]}"
        return f"{self.session.sql(Relation(self.target.schema, name))}()"

    def lock_view(self) -> None:
        if self.stored == "view":
            # This changes nothing. LOCK TABLE would also lock all that the view reads.
            schema = self.session.quote(self.target.schema or "")
            self._locking(lambda: self.session.execute(f"ALTER VIEW {self.sql} SET SCHEMA {schema}"))

    def expect_retyping(self) -> None:
        self._lock_shapes()

    def alter(self, added: Sequence[Column], retyped: Sequence[Column], dropped_indexes: Collection[str]) -> None:
        def change() -> None:
            with views_set_aside(self.session, self, [column.name for column in retyped]):
                Draft.alter(self, added, retyped, self._droppable(dropped_indexes))

        if added or retyped or dropped_indexes:
            self._locking(change)

    def converted(self, column: Column) -> str:
        stored = next(one for one in self.session.columns(self.relation) if one.name == column.name)
        # Between families there may be no cast, but then the column holds only NULLs.
        return super().converted(column) if stored.type.widened(column.type) else "NULL"

    def _lock_shapes(self) -> None:
        """Two parents of one view would each lock their table and then wait for the other's."""
        self._locking(lambda: self.session.execute(f"SELECT pg_advisory_xact_lock({_SHAPE_LOCK})"))

    def _locking(self, change: Callable[[], object]) -> None:
        retry_on_lock(self.session, self.relation, change)

    def _protect_policies(self, action: str) -> None:
        tables = self.session.with_partitions(self.relation)
        if names := self.session.value(
            f"SELECT string_agg(polname::text, ', ' ORDER BY polname) FROM pg_policy WHERE polrelid IN {tables}"
        ):
            raise TealError(
                f"{self.relation} has a row policy: {names}. {action} would lose the policy, so nothing was changed. "
                "If every reader may see every row, remove it with DROP POLICY first."
            )

    def _protect_row_security(self) -> None:
        """A view has no row security, and would get the table's grants."""
        self._protect_policies("Making it a view")
        if self.session.value(f"SELECT relrowsecurity FROM pg_class WHERE oid = {self.session.oid(self.relation)}"):
            raise TealError(
                f"{self.relation} has row level security, which a view cannot have, so nothing was changed. If every "
                f"reader may see every row, run ALTER TABLE {self.sql} DISABLE ROW LEVEL SECURITY first."
            )

    def _recreate(self, statement: str) -> None:
        grants = Grants(self.session, self.relation)
        with views_set_aside(self.session, self, None):
            self.drop()
            self.session.execute(statement)
            grants.restore()

    def _empty_and_reshape(self, old: list[Column], new: list[Column], own_indexes: Collection[str]) -> None:
        session, wanted = self.session, {column.name: column for column in new}
        indexes = self._droppable(own_indexes)
        kept = [column for column in old if column.name in wanted]
        # A column can move only by being dropped and added, which must not cost what others built on it.
        in_place = 0
        for column in kept:
            in_place += column.name == new[in_place].name
        moved = {column.name for column in kept} - {column.name for column in new[:in_place]}
        if moved and not self._others_rely_on(moved, indexes):
            kept = [column for column in kept if column.name not in moved]
        staying = {column.name for column in kept}
        gone = [column.name for column in old if column.name not in staying]
        retyped = [wanted[column.name] for column in kept if column.type.name != wanted[column.name].type.name]
        with views_set_aside(self.session, self, [*gone, *(column.name for column in retyped)]):
            self.truncate()
            super().alter([], [], indexes)
            for name in gone:
                session.execute(f"ALTER TABLE {self.sql} DROP COLUMN {session.quote(name)}")
            super().alter([column for column in new if column.name not in staying], retyped, [])

    def _droppable(self, names: Collection[str]) -> list[str]:
        """An index that backs someone's constraint stays, though it has a name of ours."""
        query = (
            "SELECT relname::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid "
            f"WHERE indrelid = {self.session.oid(self.relation)} "
            "AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)"
        )
        return [name for (name,) in self.session.rows(query) if name in names] if names else []

    def _others_rely_on(self, columns: Collection[str], own_indexes: Collection[str]) -> bool:
        session = self.session
        ours = ", ".join(map(session.literal, ["", *own_indexes]))
        commented = ", ".join(map(session.literal, ["", *self.own_comments]))
        views = dependent_views(session, self.relation, columns)
        return any(self.project_views(view) is None for view in views) or bool(
            session.rows(f"""
                SELECT 1 FROM pg_attribute
                WHERE attrelid = {session.oid(self.relation)}
                AND attname IN ({", ".join(map(session.literal, columns))})
                AND (attacl IS NOT NULL OR attnotnull
                OR (col_description(attrelid, attnum) IS NOT NULL AND attname NOT IN ({commented})) OR EXISTS (
                    SELECT FROM pg_depend LEFT JOIN pg_class ON classid = 'pg_class'::regclass AND pg_class.oid = objid
                    WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
                    AND classid <> 'pg_rewrite'::regclass AND coalesce(relname, '?') NOT IN ({ours})))""")
        )


def _shape(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.name, column.type.name) for column in columns]
