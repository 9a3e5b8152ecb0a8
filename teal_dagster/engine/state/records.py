"""What each model was last built as: one row for each in `_teal.models`."""

from __future__ import annotations

import json
from collections.abc import Iterator

from teal_dagster.backends.draft import Draft, open_draft
from teal_dagster.backends.session import Session
from teal_dagster.engine.run import Run
from teal_dagster.engine.state.record import FORMAT_VERSION, Record, Swap
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation, bookkeeping_table


def table(env: str) -> Relation:
    return bookkeeping_table("models", env)


def prepare(run: Run, session: Session) -> None:
    """Create the table if it is missing. Called outside a transaction."""
    if session.backend.name not in run.prepared:
        text = session.text_type
        columns = f"model {text}, format_version INTEGER, materialization {text}, code_version {text}, state {text}"
        with session.turn(models := table(run.project.env)):
            if not session.kind(models):
                session.create_schema(models.schema or "")
                session.create_keyed_table(models, columns)
            # Now, so that no model's transaction has to lock the table for it.
            session.allow_updates(models)
        run.prepared.add(session.backend.name)


def read(session: Session, relation: Relation) -> Record | None:
    """Called under the model's lock. Finishes what a run that died around a swap left open."""
    record = _one(session, relation)
    if not (record and record.pending):
        return record
    swapped = open_draft(session, relation).was_published(record.pending.proof)
    settled = record.pending.new if swapped else record.pending.old
    write(session, relation, settled, record)
    return settled


def peek(session: Session, relation: Relation) -> Record:
    """Read without the model's lock, and write nothing."""
    return _without_pending((_one(session, relation) if session.kind(table(relation.env)) else None) or Record())


def _without_pending(record: Record) -> Record:
    """Which side of an unfinished swap is true, only the lock's holder can tell."""
    return record.pending.old.changed(fingerprint=None) if record.pending else record


def _one(session: Session, relation: Relation) -> Record | None:
    return next((record for _, record in _stored(session, relation.env, f"model = {_key(session, relation)}")), None)


def _stored(session: Session, env: str, condition: str) -> Iterator[tuple[str, Record]]:
    columns = "model, format_version, materialization, code_version, state"
    for name, version, materialization, code_version, state in session.rows(
        f"SELECT {columns} FROM {session.latest(table(env))} WHERE {condition}"
    ):
        if version > FORMAT_VERSION:
            raise TealError(
                f"{name} was built by a later teal-dagster: its record has format {version}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade teal-dagster."
            )
        yield name, Record.parse(version, materialization, code_version, json.loads(state))


def publish(draft: Draft, record: Record, before: Record | None) -> None:
    """Make a record true exactly when the draft is published: in its transaction, or by announcing its swap."""
    session, proof = draft.session, draft.proof()
    if proof is None:
        write(session, draft.target, record, before)
        return
    old = before or Record()
    swap = Swap(proof=proof, old=old, new=record)
    announced = Record(materialization=old.materialization, code_version=old.code_version, pending=swap)
    draft.afterwards(lambda: write(session, draft.target, record, announced))
    write(session, draft.target, announced, before)


def write(session: Session, relation: Relation, record: Record, before: Record | None) -> None:
    """Replace the record that was read as `before`, under the model's lock."""
    if record == before:
        return
    texts = (record.materialization, record.code_version, record.state)
    values = f"{FORMAT_VERSION}, {', '.join(map(session.literal, texts))}"
    session.put(table(relation.env), _key(session, relation), values, replacing=before is not None)


def delete(session: Session, relation: Relation) -> None:
    """Called under the model's lock."""
    session.execute(f"DELETE FROM {session.sql(table(relation.env))} WHERE model = {_key(session, relation)}")


def _key(session: Session, relation: Relation) -> str:
    return session.literal(key(relation))


def key(relation: Relation) -> str:
    # In lower case, so that a change of case in a file's name does not lose the record of its table.
    return str(relation).lower()


def peek_all(session: Session, env: str) -> dict[str, Record]:
    """Like `peek`, for every record by its key."""
    found = _stored(session, env, "1 = 1") if session.kind(table(env)) else ()
    return {name: _without_pending(record) for name, record in found}


def give_up_name(session: Session, relation: Relation, record: Record) -> Record:
    """Revoke our grants where they would stay with the name, for its next table. The next run grants anew."""
    if not (record.annotations.granted and session.grants_class and session.grants_class.go_by_name):
        return record
    grants = session.grants_class(session, relation)
    for role in filter(grants.is_granted, record.annotations.granted):
        grants.revoke(role)
    return record.changed(annotations=record.annotations.changed(digest="", granted=()))


def drop_with_side_tables(session: Session, relation: Relation, record: Record) -> None:
    for one in (relation, *(bookkeeping_table(name, relation.env) for name in record.side_tables)):
        draft = open_draft(session, one)
        with draft.publishing():
            draft.drop()
