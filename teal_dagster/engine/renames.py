"""Moves what is stored under a model's former name to its new one, once.

Where that is no transaction, the old record first says where it is going, and is deleted last. Every step between
the two can be repeated, so the next run finishes a move that was killed.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, nullcontext

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Record
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation, Resolver, bookkeeping_table, tombstone_index_stem


def finish_renames(run: Run, names: Iterable[str], notify: Notify) -> None:
    """Called before any lock is taken. An environment moves nothing."""
    project = run.project
    for model in () if project.env else (project.models[name] for name in dict.fromkeys(names)):
        if model.former:
            with run.session(home_connection(project, model), notify) as session:
                _Move(run, session, model, model.former, notify).finish()


def in_production(project: Project, session: Session, model: Model) -> Model:
    """Return the model under the name that production has it by."""
    if not model.former:
        return model
    new = project.production.resolver.relation(model)
    is_moved = session.kind(new) or records.peek(session, new).renamed_from == model.profile.renamed_from
    return model if is_moved else model.former


def side_table_names(resolver: Resolver, old: Model, new: Model) -> dict[str, str]:
    """Of the side tables that outlast a build. A view's copies are replaced by its next one."""

    def names(model: Model) -> list[str]:
        tables = resolver.batches_table(model), resolver.result_table(model), *resolver.tombstone_tables(model)
        return [table.name for table in tables]

    return dict(zip(names(old), names(new), strict=True))


def as_renamed(record: Record, resolver: Resolver, old: Model, new: Model) -> Record:
    """Return the record with its side tables under their new names."""
    names, log, deleted = side_table_names(resolver, old, new), record.batch_log, record.tombstones
    return record.changed(
        side_tables=tuple(names.get(name, name) for name in record.side_tables),
        batch_log=log and log.changed(former_names=(old.name, *log.former_names)),
        tombstones=deleted and deleted.changed(table=names.get(deleted.table, deleted.table)),
    )


class _Move:
    def __init__(self, run: Run, session: Session, model: Model, former: Model, notify: Notify) -> None:
        self.run, self.project, self.session, self.notify = run, run.project, session, notify
        self.model, self.former, self.resolver = model, former, run.project.resolver
        self.old, self.new = self.resolver.relation(former), self.resolver.relation(model)
        self.place = model.profile.at("renamed_from")
        #: A Python asset's record may lie in another database than its own.
        self.is_home = self.project.same_database(session.backend.name, model.connection)

    def finish(self) -> None:
        session = self.session
        # In this order, since a move that is under way deletes the old record last.
        if self._is_done(records.peek(session, self.new), records.peek(session, self.old)):
            return
        records.prepare(self.run, session)
        session.create_schema(self.new.schema or "")
        with ExitStack() as locks:
            for relation in sorted((self.old, self.new), key=records.key):
                locks.enter_context(session.turn(relation))
            old, new = records.read(session, self.old), records.read(session, self.new)
            if not self._is_due(old or Record(), new or Record()):
                return
            try:
                with session.transaction() if session.backend.transactional_ddl else nullcontext():
                    self._move(old, new)
            except DatabaseError as error:
                raise mistake(self.place, f"Cannot move {self.old} to {self.new}: {error}") from None
            finally:
                self.run.seen.clear()
        self.notify(f"Renamed {self.former.name} to {self.model.name}.")

    def _is_done(self, new: Record, old: Record) -> bool:
        return new.renamed_from == self.former.name and old.moving_to != records.key(self.new)

    def _has_table(self, relation: Relation) -> bool:
        return self.is_home and bool(self.session.kind(relation))

    def _is_due(self, old: Record, new: Record) -> bool:
        if self._is_done(new, old):
            return False
        name, is_under_way = self.former.name, old.moving_to == records.key(self.new)
        has_old, has_new = self._has_table(self.old) and not old.dropped, self._has_table(self.new)
        if has_old and has_new:
            raise mistake(
                self.place,
                f"Both {self.old} and {self.new} exist, so nothing was moved. To keep the rows of {name}, run "
                f"`teal-dagster drop {self.model.name}`. To keep those of {self.model.name}, remove 'renamed_from'.",
            )
        if not (has_old or is_under_way):
            if new.code_version:
                return False
            if not old.materialization:
                if not has_new:
                    self.notify(f"Nothing is stored as {name}, so {self.model.name} starts from nothing.")
                return False
        if old.project not in ("", self.project.name):
            raise mistake(self.place, f"{name} was built by the project '{old.project}', so it was not moved.")
        return True

    def _move(self, old: Record | None, new: Record | None) -> None:
        session, record = self.session, old or Record()
        tables = side_table_names(self.resolver, self.former, self.model)
        if record.moving_to != records.key(self.new):
            # What an earlier model of the new name left.
            for name in {*tables.values(), *(new.side_tables if new else ())}:
                open_draft(session, bookkeeping_table(name, "")).drop()
            records.write(session, self.old, record.changed(moving_to=records.key(self.new)), old)
        for name, new_name in tables.items():
            table, stems = bookkeeping_table(name, ""), (tombstone_index_stem(name), tombstone_index_stem(new_name))
            own = {index.name: index.name.replace(*stems) for index in session.indexes(table)}
            self._move_table(table, bookkeeping_table(new_name, ""), own)
        record = records.give_up_name(session, self.old, record)
        indexes = self._index_names()
        if self.is_home and not record.dropped:
            self._move_table(self.old, self.new, indexes)
        moved = as_renamed(record, self.resolver, self.former, self.model).changed(
            project=self.project.name,
            stored_as=(self.new.schema or "", self.new.name),
            renamed_from=self.former.name,
            moving_to="",
            indexes={indexes.get(name, name): state for name, state in record.indexes.items()},
        )
        records.write(session, self.new, moved, new)
        records.delete(session, self.old)

    def _move_table(self, old: Relation, new: Relation, indexes: dict[str, str]) -> None:
        draft = open_draft(self.session, old)
        if draft.stored:
            with draft.publishing():
                draft.move(new, indexes)

    def _index_names(self) -> dict[str, str]:
        backend = self.session.backend
        return {
            spelled(old.name): backend.index_name(new.name)
            for old, new in zip(self.former.indexes, self.model.indexes, strict=True)
            for spelled in (backend.stored_name, backend.index_name)
        }
