"""Tells whose a table is that has a record and no model."""

from __future__ import annotations

import re

from teal_dagster.backends.session import Session
from teal_dagster.engine.changes.marks import StoredTable, Versioned
from teal_dagster.engine.state import records
from teal_dagster.engine.state.record import Record
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation


def is_abandoned_view(project: Project, session: Session, relation: Relation) -> bool:
    """Of a view that no model has."""
    record = records.peek(session, relation)
    is_ours = record.project == project.name and record.materialization == "view"
    if not is_ours or is_replaced(session, relation, record) or is_source(project, session, relation):
        return False
    return not is_altered(project, session, relation, record)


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


def is_altered(project: Project, session: Session, relation: Relation, record: Record) -> bool:
    """Tell whether its rows, or a view's definition, are known to differ from what the last build left."""
    if not (record.fingerprint and record.fingerprint.output):
        return False
    if session.kind(relation) != "view":
        return not StoredTable(session.inspector, relation, {}).matches(record.fingerprint.output)
    found = session.inspector.views(relation).items()
    sql = next((sql for one, sql in found if records.key(one) == records.key(relation)), "")
    forms = (sql, _with_former_names(project, session, sql))
    return not any(Versioned(form).matches(record.fingerprint.output) for form in forms)


def _with_former_names(project: Project, session: Session, sql: str) -> str:
    """A database that binds views shows their definitions with the tables' present names."""
    backend = session.backend
    for model in project.built.values():
        if model.former:
            new, old = (project.resolver.relation(one) for one in (model, model.former))
            pairs = {backend.spell_relation(new): backend.spell_relation(old)}
            pairs[f"{backend.spell_stored(new.name)}."] = f"{backend.spell_stored(old.name)}."
            for name, former in pairs.items():
                end = "" if name.endswith(".") else r"(?!\w)"
                sql = former.join(re.split(rf"(?<![\w.]){re.escape(name)}{end}", sql))
    return sql
