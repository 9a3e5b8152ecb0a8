"""Tells whose a table is that has a record and no model."""

from __future__ import annotations

from teal_dagster.backends.session import Session
from teal_dagster.engine.changes.marks import StoredTable, Subject, Versioned
from teal_dagster.engine.state import records
from teal_dagster.engine.state.record import Record
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation


def is_abandoned_view(project: Project, session: Session, relation: Relation) -> bool:
    """Of a view that no model has."""
    record = records.peek(session, relation)
    is_ours = record.project == project.name and record.materialization == "view"
    return is_ours and not (is_replaced(session, relation, record) or is_source(project, session, relation))


def is_source(project: Project, session: Session, relation: Relation) -> bool:
    return any(
        records.key(project.resolver.relation(one)) == records.key(relation)
        for one in project.models.values()
        if not one.is_built and project.same_database(one.connection, session.backend.name)
    )


def is_replaced(session: Session, relation: Relation, record: Record) -> bool:
    """Tell whether what has this name is certainly not what the record is of."""
    if not (kind := session.kind(relation)):
        return False
    # A script or a Python asset may make either.
    expected = {"view": "view", "custom": kind, "raw": kind}.get(record.materialization, "table")
    return record.dropped or kind != expected


def is_altered(session: Session, relation: Relation, record: Record) -> bool:
    """Tell whether its rows, or a view's definition, are known to differ from what the last build left."""
    if not (record.fingerprint and record.fingerprint.output):
        return False
    now: Subject = StoredTable(session.inspector, relation, {})
    if session.kind(relation) == "view":
        found = session.inspector.views(relation).items()
        now = Versioned(next((sql for one, sql in found if records.key(one) == records.key(relation)), None))
    return not now.matches(record.fingerprint.output)
