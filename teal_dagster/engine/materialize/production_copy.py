"""Gives a model in an environment the state from which a deploy would go on."""

from __future__ import annotations

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.engine.renames import as_renamed, in_production, side_table_names
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import new_record
from teal_dagster.engine.state.record import Record
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation, bookkeeping_table

_TRIES = 3


def start_from_production(project: Project, session: Session, model: Model, *, with_rows: bool) -> None:
    """Called under the model's lock in the environment. Takes none of production's."""
    own = project.resolver.relation(model)
    stored = records.read(session, own)
    # Until the build that follows is published, no Ref may take this for the working tree's rows.
    blank = new_record(project, model).changed(materialization="", code_version="", ancestry="")
    emptying = blank.changed(side_tables=stored.side_tables if stored else ())
    records.write(session, own, emptying, stored)
    records.drop_with_side_tables(session, own, emptying)
    if with_rows:
        theirs, side_tables = _copy(project, session, model)
        kept = {
            "materialization",
            "code_version",
            "received",
            "batch_log",
            "tombstones",
            "emptied",
            "built_until",
            "incomplete_until",
        }
        blank = blank.changed(side_tables=side_tables, **{name: getattr(theirs, name) for name in kept})
    records.write(session, own, blank, emptying)


def _copy(project: Project, session: Session, model: Model) -> tuple[Record, tuple[str, ...]]:
    """Return production's record of the rows that were copied, and the side tables."""
    theirs, ours = project.production.resolver, project.resolver
    for _ in range(_TRIES):
        source = in_production(project, session, model)
        relation, renamed = theirs.relation(source), side_table_names(theirs, source, model)
        record = records.peek(session, relation)
        if session.kind(relation) == "table" or not model.is_incremental:
            _clone(session, relation, ours.relation(model))
        # The other side tables are written anew by every build.
        names = [theirs.batches_table(source).name] if record.batch_log else []
        names += [record.tombstones.table] if record.tombstones else []
        cloned = [
            renamed[one]
            for one in names
            if _clone(session, bookkeeping_table(one, ""), bookkeeping_table(renamed[one], ours.env))
        ]
        if records.peek(session, relation) == record and in_production(project, session, model) is source:
            return record if source is model else as_renamed(record, theirs, source, model), tuple(cloned)
    raise TealError(f"Production kept writing to {model.name} while it was being copied. Run again.")


def _clone(session: Session, source: Relation, target: Relation) -> bool:
    if not session.kind(source):
        return False
    draft = open_draft(session, target)
    with draft.publishing():
        draft.clone(source)
    return True
