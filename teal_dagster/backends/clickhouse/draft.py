"""How a ClickHouse table changes."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.backends.clickhouse.base_session import ENGINE, ClickHouseBaseSession
from teal_dagster.backends.clickhouse.layout import Layout
from teal_dagster.backends.clickhouse.snapshot import Snapshot, running_inserts, wait_for_inserts
from teal_dagster.backends.clickhouse.transfer import fill
from teal_dagster.backends.clickhouse.types import nullable
from teal_dagster.backends.draft import FieldSql
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.types import Column
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Index
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.project.resolver import Relation


class ClickHouseDraft(AsideDraft):
    """An INSERT of several blocks is not atomic, so every change goes to a clone, which shares the table's files."""

    session: ClickHouseBaseSession
    _unique: tuple[Index, ...] = ()
    #: The stored table as an increment found it.
    _found: Snapshot | None = None
    _layout: Layout | None = None

    def lay_out(self, profile: ModelProfile, field_sql: FieldSql) -> None:
        self._layout = Layout(self.session, profile, field_sql)

    def expect_increment(self) -> None:
        if self.stored != "table" or self._found:
            return
        self._found = Snapshot.of(self.session, self.target)
        views = "arrayStringConcat(arrayMap((d, t) -> d || '.' || t, dependencies_database, dependencies_table), ', ')"
        if names := self.session.fact(self.target, views):
            raise TealError(
                f"The materialized view {names} would get none of the new rows of {self.target}, which arrive by a "
                "swap. Make it a model or a refreshable view, or insert with a `custom` script."
            )

    def create_empty(self, columns: Sequence[Column]) -> None:
        if self._layout:
            self._layout.create(self.relation, columns)
        else:
            self.session.define(f"CREATE TABLE {self.sql} ({self.session.definitions(columns)}) {ENGINE}")

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        super().replace_table(query, own_indexes)
        return self.session.count(self.relation)

    def load_table(self, frame: Frame, columns: Sequence[Column], own_indexes: Collection[str]) -> int:
        if self._layout and self._layout.engine.folds:
            return super().load_table(frame, columns, own_indexes)
        self.start_empty(columns)
        fill(self.session, self.relation, [column.name for column in columns], frame)
        return self.session.count(self.relation)

    def _rewrite(self, layout: Layout, added: Sequence[Column] = (), retyped: Sequence[Column] = ()) -> None:
        """Go on in a new table with the same rows, since ALTER can change neither a sort key nor its columns."""
        self.expect_increment()
        session, source, new = self.session, self.relation, self.scratch("old" if self.is_aside else "new")
        changed = {column.name: column for column in retyped}
        kept = [
            changed.get(one.name) or replace(one, type=replace(one.type, name=nullable(one.type.name)))
            for one in session.columns(source)
        ]
        layout.create(new, [*kept, *added])
        if layout.engine.has_version and any(
            one.type.name != nullable(one.type.name) for one in session.columns(new)[len(kept) :]
        ):
            raise mistake(layout.profile.at("engine"), "The stored rows have no version for 'engine' to go by.")
        names = session.names(kept)
        session.execute(f"INSERT INTO {session.sql(new)} ({names}) SELECT {names} FROM {session.sql(source)}")
        layout.settle(new)
        self._refuse_other_writers()
        if (left := session.count(new)) != (stored := session.count(source)):
            raise mistake(
                layout.profile.at("engine"),
                f"With this 'engine' and 'order_by' the {stored:,} stored rows would become {left:,}, so nothing was "
                "written. Add to 'order_by' until it tells them apart, or start again with a full refresh.",
            )
        if self.is_aside:
            session.execute(f"EXCHANGE TABLES {session.sql(new)} AND {self.sql}")
            self.discard(new)
        else:
            self.relation = new

    def step_aside(self) -> None:
        if self._layout and not self.is_aside and not self._layout.is_of(self.target):
            self._rewrite(self._layout)
        super().step_aside()

    def create_copy(self) -> None:
        self.expect_increment()
        copied, stored = self._share_parts_of(self.target)
        self._refuse_other_writers()
        if copied != stored:
            raise TealError(
                f"The clone of {self.target} has {copied:,} of its {stored:,} rows, so nothing was written."
            )

    def clone(self, source: Relation) -> None:
        if "MergeTree" in (self.session.fact(source, "engine") or ""):
            self.relation = self.scratch("new")
            copied, stored = self._share_parts_of(source)
            if copied == stored:
                return
        super().clone(source)

    def _share_parts_of(self, source: Relation) -> tuple[int, int]:
        """Create `relation` on the files of another table. Return the row counts of both."""
        session = self.session
        # Not CLONE AS, which copies no rows of a replicated table, and which ClickHouse Cloud refuses.
        session.define(f"CREATE TABLE {self.sql} AS {session.sql(source)}")
        session.execute(f"ALTER TABLE {self.sql} ATTACH PARTITION ALL FROM {session.sql(source)}")
        return session.count(self.relation), session.count(source)

    def _refuse_other_writers(self) -> None:
        session, target = self.session, self.target
        if self._found and (running_inserts(session, target) or self._found.is_behind(Snapshot.of(session, target))):
            raise TealError(
                f"Someone else wrote to {target} during this build, and the swap would lose that, so nothing was "
                "written. Run again, or give the other writer a table of its own."
            )

    def swap(self) -> None:
        for lease in self.session.leases:
            lease.require_held()
        if self._found:
            # In the database, so that the next build can look for late rows if this one is killed.
            self._found.save(self.session, self.scratch("seen"))
        target = self.session.sql(self.target)
        self.session.execute(
            f"EXCHANGE TABLES {self.sql} AND {target}" if self.stored else f"RENAME TABLE {self.sql} TO {target}"
        )

    def drop_scratch(self) -> None:
        """Keep the replaced table if rows reached it between our last look and the swap."""
        session, replaced, aside = self.session, self.scratch("new"), None
        if found := Snapshot.saved(session, self.scratch("seen")):
            wait_for_inserts(session, self.target)
            if found.is_behind(Snapshot.of(session, replaced)):
                aside = self._set_aside(replaced, "late")
            self.discard(self.scratch("seen"))
        super().drop_scratch()
        if aside:
            error = TealError(
                f"Someone else wrote to {self.target} just as its last increment was swapped in. The increment is "
                f"published, and their rows are in the table that it replaced, {aside}. Copy them over, and drop it."
            )
            error.retryable = False
            raise error

    def discard(self, scratch: Relation) -> None:
        with suppress(DatabaseError):
            return super().discard(scratch)
        try:
            # The limit guards against dropping data by mistake, and this is a spare copy.
            self.session.execute(f"DROP TABLE {self.session.sql(scratch)} SETTINGS max_table_size_to_drop = 0")
        except DatabaseError as error:
            left = self._set_aside(scratch, "unused")
            self.session.notify(f"Cannot drop {left}, a copy of {self.target} that is no longer needed: {error}")

    def _set_aside(self, scratch: Relation, why: str) -> Relation:
        """Free a scratch name for the next build."""
        lasting = Relation(scratch.schema, f"_teal_{why}_{uuid.uuid4().hex[:12]}")
        self.session.execute(f"RENAME TABLE {self.session.sql(scratch)} TO {self.session.sql(lasting)}")
        return lasting

    def proof(self) -> str | None:
        self.check()
        return self.session.fact(self.relation, "toString(uuid)") if self.is_aside else None

    def was_published(self, proof: str) -> bool:
        return self.session.fact(self.target, "toString(uuid)") == proof

    def create_index(self, index: Index) -> None:
        self._unique += (index,) * index.unique

    def check(self) -> None:
        self._check_unique()
        self._refuse_other_writers()

    def _check_unique(self) -> None:
        """ClickHouse has no unique keys."""
        indexes, self._unique = self._unique, ()
        for index in indexes:
            fields = ", ".join(field.removesuffix(" DESC").removesuffix(" ASC") for field in index.fields)
            repeated = f"SELECT toString(tuple({fields})) FROM {self.sql} GROUP BY {fields} HAVING count() > 1"
            for (key,) in self.session.rows(f"{repeated} AND arrayAll(n -> n = 0, [{_null_tests(fields)}]) LIMIT 1"):
                raise TealError(f"The key {key} is repeated, against {index.name} on {fields}.")

    def alter(self, added: Sequence[Column], retyped: Sequence[Column], dropped_indexes: Collection[str]) -> None:
        changes = [f"MODIFY COLUMN {self.session.definitions([column])}" for column in retyped]
        changes += [f"ADD COLUMN {self.session.definitions([column])}" for column in added]
        layout = self._layout
        if changes and layout and ((retyped and layout.mark) or not layout.is_of(self.relation)):
            self._rewrite(layout, added, retyped)
        elif changes:
            self.step_aside()
            self.session.define(f"ALTER TABLE {self.sql} {', '.join(changes)}")

    def append(self, columns: Sequence[Column], query: str) -> int:
        self.step_aside()
        if self._layout and self._layout.engine.folds:
            # The table's growth would not tell how many rows were written.
            staged, rows = self.session.stage(query)
            super().append(columns, f"SELECT * FROM {self.session.sql(staged)}")
            self._layout.settle(self.relation)
            return rows
        before = self.session.count(self.relation)
        super().append(columns, query)
        return self.session.count(self.relation) - before

    def delete(self, condition: str) -> int:
        self.step_aside()
        return self.session.execute(f"ALTER TABLE {self.sql} DELETE WHERE {condition}")

    def unmatched(self, keys: Sequence[Column], query: str, matching: str) -> str:
        theirs = ", ".join(f"b.{self.session.quote(key.name)}" for key in keys)
        found = f"SELECT {theirs} FROM {self.sql} AS t JOIN ({query}) AS b ON {self.same_key(keys)} WHERE {matching}"
        return (
            f"SELECT * FROM ({query}) WHERE ({self.session.names(keys)}) NOT IN ({found}) "
            "SETTINGS transform_null_in = 1"
        )

    def merge(self, columns: Sequence[Column], keys: Sequence[Column], query: str) -> None:
        self.delete_keys(keys, query)
        self.append(columns, query)

    def delete_keys(self, keys: Sequence[Column], query: str) -> int:
        # A copy and not a mutation, which runs outside the session and cannot see the new rows.
        names, aside = self.session.names(keys), self.session.sql(self.scratch("old"))
        self.step_aside()
        self.session.define(f"CREATE TABLE {aside} AS {self.sql}")
        self.session.execute(
            f"INSERT INTO {aside} SELECT * FROM {self.sql} WHERE ({names}) NOT IN (SELECT {names} FROM ({query})) "
            "SETTINGS transform_null_in = 1"
        )
        deleted = self.session.count(self.relation) - self.session.count(self.scratch("old"))
        self.session.execute(f"EXCHANGE TABLES {aside} AND {self.sql}")
        self.discard(self.scratch("old"))
        return deleted


def _null_tests(fields: str) -> str:
    """As elsewhere, keys with a NULL never clash."""
    return f"toUInt8(isNull(nullIf(tuple({fields}) = tuple({fields}), 0)))"
