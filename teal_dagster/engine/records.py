"""What each model was last built as: one row for each in `_teal.models`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.engine.run import Run
from teal_dagster.errors import TealError
from teal_dagster.project.rules import BOOKKEEPING_SCHEMA

FORMAT_VERSION = 1
TABLE = Relation(BOOKKEEPING_SCHEMA, "models")


@dataclass(frozen=True)
class Record:
    materialization: str
    code_version: str
    state: dict[str, Any] = field(default_factory=dict)


def prepare(run: Run, session: Session) -> None:
    """Create the table if it is missing. Called outside a transaction."""
    if session.backend.name not in run.prepared:
        text = session.text_type
        session.create_table(
            TABLE, f"model {text}, format_version INTEGER, materialization {text}, code_version {text}, state {text}"
        )
        run.prepared.add(session.backend.name)


def read(session: Session, relation: Relation) -> Record | None:
    columns = "format_version, materialization, code_version, state"
    for version, materialization, code_version, state in session.rows(
        f"SELECT {columns} FROM {session.sql(TABLE)} WHERE model = {_key(session, relation)}"
    ):
        if version > FORMAT_VERSION:
            raise TealError(
                f"{relation} was built by a later teal-dagster: its record has format {version}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade teal-dagster."
            )
        return Record(materialization, code_version, json.loads(state))
    return None


def write(session: Session, relation: Relation, record: Record, before: Record | None) -> None:
    """Replace the record that was read as `before`, under the model's turn."""
    if record == before:
        return
    if before:
        forget(session, relation)
    texts = (record.materialization, record.code_version, json.dumps(record.state))
    values = f"{_key(session, relation)}, {FORMAT_VERSION}, {', '.join(map(session.literal, texts))}"
    session.execute(f"INSERT INTO {session.sql(TABLE)} VALUES ({values})")


def forget(session: Session, relation: Relation) -> None:
    session.execute(f"DELETE FROM {session.sql(TABLE)} WHERE model = {_key(session, relation)}")


def _key(session: Session, relation: Relation) -> str:
    return session.literal(key(relation))


def key(relation: Relation) -> str:
    # In lower case, so that a change of case in a file's name does not lose the record of its table.
    return str(relation).lower()


def code_versions(session: Session) -> dict[str, str]:
    """Return them by key, and write nothing."""
    query = f"SELECT model, code_version FROM {session.sql(TABLE)}"
    return dict(session.rows(query)) if session.kind(TABLE) else {}
