"""Tells whose a table is that has a record and no model."""

from __future__ import annotations

from teal_dagster.backends.session import Session
from teal_dagster.engine.state import records
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation


def is_abandoned_view(project: Project, session: Session, relation: Relation) -> bool:
    record = records.peek(session, relation)
    return record.project == project.name and record.materialization == "view" and not record.dropped
