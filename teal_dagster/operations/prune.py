"""Finds and drops what a project built and no longer has."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.engine.leftovers import is_altered, is_replaced, is_source
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Record
from teal_dagster.errors import Cancelled, TealError, UsageError, did_you_mean
from teal_dagster.project.paths import MODELS, SEEDS
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA, Relation, bookkeeping_table, in_env, side_table_name


@dataclass(frozen=True)
class Leftover:
    #: As its model was named, in lower case.
    name: str
    connection: str
    relation: Relation
    record: Record
    #: False if only its bookkeeping is ours to drop.
    has_relation: bool
    #: Why it is dropped only when named.
    doubt: str

    @property
    def kind(self) -> str:
        return self.record.materialization if self.has_relation or self.record.result else "record only"


def find_leftovers(run: Run, notify: Notify) -> list[Leftover]:
    project, found = run.project, list[Leftover]()
    homes = {home_connection(project, model) for model in project.built.values()}
    # Every connection, since the last model of one may be what was deleted.
    names = sorted(project.connections, key=homes.__contains__)
    for name in {project.connections[name].address: name for name in names}.values():
        try:
            if run.backend(name).exists():
                with run.session(name, notify) as session:
                    found += _leftovers(project, session)
        except TealError as error:
            if name in homes or isinstance(error, Cancelled):
                raise
            notify(f"The connection '{name}' was not searched. {error}")
    return sorted(found, key=lambda one: (one.name, one.connection))


def chosen(project: Project, found: Sequence[Leftover], names: Collection[str]) -> list[Leftover]:
    """Return the named ones, or else those of which there is no doubt."""
    known = {one.name for one in found}
    for name in (name for name in names if name.lower() not in known):
        if name in project.built:
            raise UsageError(f"{name} is still a model. To drop its table, run `teal-dagster drop {name}`.")
        raise UsageError(f"This project has left nothing named '{name}' to prune.{did_you_mean(name, known)}")
    wanted = {name.lower() for name in names}
    return [one for one in found if (one.name in wanted if wanted else not one.doubt)]


def drop_leftovers(run: Run, leftovers: Sequence[Leftover], notify: Notify) -> Iterator[Leftover]:
    """Give each one once it is gone. One that another rests on is tried again after the others."""
    waiting = sorted(leftovers, key=lambda one: one.kind != "view")
    while waiting:
        errors = {}
        for position, one in enumerate(waiting):
            try:
                _drop(run, one, notify)
            except Cancelled:
                raise
            except TealError as error:
                errors[position] = f"Cannot drop {one.name}: {error}"
            else:
                yield one
        if len(errors) == len(waiting):
            raise TealError("\n".join(errors.values()))
        waiting = [waiting[position] for position in errors]


def _leftovers(project: Project, session: Session) -> Iterator[Leftover]:
    here = session.backend.name
    models = [one for one in project.built.values() if project.same_database(home_connection(project, one), here)]
    stored = records.peek_all(session, project.env)
    taken = {records.key(project.resolver.relation(model)) for model in models}
    for model in models:
        # Until production has moved it, the old table is the model's.
        moved = stored.get(records.key(project.resolver.relation(model)), Record()).renamed_from
        if model.former and not project.env and moved != model.former.name:
            taken.add(records.key(project.resolver.relation(model.former)))
    built, filed = set(map(str.lower, project.built)), _names_with_files(project.root)
    for key, record in stored.items():
        is_ours = record.project in ("", project.name) and not key.startswith(f"{BOOKKEEPING_SCHEMA}.")
        if key in taken or not is_ours or not (record.materialization or record.stored_as):
            continue
        schema, _, table = key.partition(".")
        relation = Relation(*(record.stored_as or (schema, table)), project.env)
        name = f"{schema.removesuffix(in_env('', project.env))}.{table}"
        is_others = is_replaced(session, relation, record) or is_source(project, session, relation)
        has_relation = bool(session.kind(relation)) and not is_others
        doubt = (
            _doubt(name, record, built, filed)
            or (has_relation and _doubt_of_rows(project, session, relation, record))
            or ""
        )
        yield Leftover(name, here, relation, record, has_relation, doubt)


def _doubt(name: str, record: Record, built: Collection[str], filed: Collection[str]) -> str:
    if not record.project:
        return "an earlier release built it, perhaps for another project"
    if name in built:
        return "it is still a model, which another config file may build here"
    if name in filed:
        return "its file is still there"
    return "its rename is not finished" if record.moving_to else ""


def _doubt_of_rows(project: Project, session: Session, relation: Relation, record: Record) -> str:
    if record.materialization not in ("table", "view", "seed"):
        return "it may hold history"
    return "it has changed since it was built" if is_altered(project, session, relation, record) else ""


def _names_with_files(root: Path) -> set[str]:
    """A model that has a file is only left out for now."""
    return {
        f"{stage.name}.{file.stem}".lower()
        for folder in (MODELS, SEEDS)
        for stage in (root / folder).glob("*/")
        for file in stage.rglob("*")
        if file.suffix.lower() in (".sql", ".py", ".csv")
    }


def _drop(run: Run, one: Leftover, notify: Notify) -> None:
    relation = one.relation
    with run.session(one.connection, notify) as session, session.turn(relation):
        if records.peek(session, relation) != one.record:
            raise TealError("Another run has built it meanwhile.")
        record = records.read(session, relation) or one.record
        # The record goes last, so that another try finds what a killed one left.
        names = {*record.side_tables, *one.record.side_tables}
        # A Python asset's record does not list its batches.
        names.add(side_table_name("batches", one.name))
        for table in [relation] * one.has_relation + [bookkeeping_table(name, relation.env) for name in names]:
            draft = open_draft(session, table)
            with draft.publishing():
                draft.drop()
        if record.result:
            run.result_store.remove(record.result.path)
        records.give_up_name(session, relation, record)
        records.delete(session, relation)
