"""Remembers a change feed's deletes, so that a late row cannot bring a key back.

Where a database swaps, two tables cannot change in one step. So tombstones are written first, under the number of their
build, and count only once the record, which is published with the rows, has that number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from teal_dagster.backends.draft import Draft, open_draft
from teal_dagster.backends.types import Column
from teal_dagster.engine import advice
from teal_dagster.engine.materialize.database import DatabaseMaterializer
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append
from teal_dagster.engine.schema_changes import Batch
from teal_dagster.engine.state.record import TombstoneLog
from teal_dagster.errors import TealError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model
from teal_dagster.project.profiles import IndexProfile, ModelProfile
from teal_dagster.project.resolver import tombstone_index_stem

_BUILD = "_teal_build"


class Tombstones:
    def __init__(self, owner: DatabaseMaterializer[Model]) -> None:
        self.owner, self.session, self.model = owner, owner.session, owner.model
        before = owner.before.tombstones
        # Also where deletes have emptied the table.
        goes_on = self.model.profile.latest_by and owner.draft.stored == "table" and not owner.is_refresh
        self.log = before if goes_on else None
        # A full refresh takes the other name, since the old tombstones must outlast its failure.
        tables = owner.project.resolver.tombstone_tables(self.model)
        self.table = next(one for one in tables if bool(before and before.table == one.name) == bool(self.log))
        if self.log:
            owner.keep_side_table(self.table)
            owner.note(tombstones=self.log)

    def without_older(self, keys: Sequence[Column], latest: Column, query: str) -> str:
        """Leave out of the query the rows whose key was deleted at or after them."""
        if not self.log:
            return query
        draft, name = open_draft(self.session, self.table), self.session.quote(latest.name)
        self._check(draft, self.log, [*keys, latest])
        unpublished = f"{_BUILD} > {self.log.build}"
        if not self.session.backend.transactional_ddl and self.session.has_rows(self.table, unpublished):
            with draft.publishing():
                draft.delete(unpublished)
        if self.owner.project.env:
            # A clone comes without indexes.
            with draft.publishing():
                self._writer(draft, [*keys, latest]).create_indexes()
        return draft.unmatched(keys, query, f"t.{name} >= b.{name}")

    def add(self, deleted: Batch) -> None:
        """Store keys with their `latest_by`. Called before the model's rows change, since it may commit."""
        build = self.log.build + 1 if self.log else 1
        draft = open_draft(self.session, self.table)
        query, writer = deleted.select(f"q.*, {build} AS {_BUILD}"), self._writer(draft, deleted.columns)
        with draft.publishing():
            if self.log:
                writer.next(Batch.of(self.session, query))
            else:
                writer.first(query)
                self.owner.keep_side_table(self.table)
        names = tuple(column.name for column in deleted.columns)
        self.owner.note(tombstones=TombstoneLog(table=self.table.name, columns=names, build=build))

    def _check(self, draft: Draft, log: TombstoneLog, columns: Sequence[Column]) -> None:
        remedy = f"run {advice.full_refresh(self.model.name)}, which discards the stored rows too."
        if not draft.stored:
            raise TealError(f"{self.table}, which held the deleted keys, is gone. Restore it, or {remedy}")
        *old_keys, old_latest = map(self.session.column_key, log.columns)
        *keys, latest = (self.session.column_key(column.name) for column in columns)
        if (set(old_keys), old_latest) != (set(keys), latest):
            raise mistake(
                self.model.profile.at("latest_by" if old_latest != latest else "primary_key_fields"),
                f"Earlier deletes are remembered by the key {', '.join(old_keys)} and 'latest_by: {old_latest}', "
                f"so these cannot change. Put them back, or {remedy}",
            )

    def _writer(self, draft: Draft, columns: Sequence[Column]) -> Append:
        """Treat the table as an incremental's, so that it gets indexes, and its types widen with the model's."""
        keys = [column.name for column in columns[:-1]]
        places = {"": self.model.profile.at("latest_by")}
        by_build = IndexProfile(name="build", unique=True, fields=(_BUILD, *keys)).model_copy(update={"places": places})
        indexes = () if self.session.backend.transactional_ddl else (by_build,)
        profile = ModelProfile(primary_key_fields=(*keys, _BUILD)).model_copy(
            update={"indexes": indexes, "places": places}
        )
        model = replace(self.model, table=tombstone_index_stem(self.table.name), profile=profile)
        return Append(draft, model, Indexes(draft, model, Indexes(draft, model, {}).state))
