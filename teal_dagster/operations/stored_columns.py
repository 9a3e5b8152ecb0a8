"""Finds the change of columns for which a run would refuse an incremental."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import sqlglot
from sqlglot import exp

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.schema_changes import plan_fit
from teal_dagster.errors import DatabaseError, Place, TealError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import VALID_FROM, VALID_TO, Model
from teal_dagster.project.project import Project
from teal_dagster.project.sqlglot_log import quietly


def check_history(project: Project, session: Session, model: Model, columns: Sequence[Column], query: str) -> None:
    """The query is not run, so each column counts as having values unless it is a plain NULL."""
    draft = open_draft(session, project.resolver.relation(model))
    if draft.stored != "table" or not session.has_rows(draft.target):
        return
    added = (VALID_FROM, VALID_TO) if model.profile.strategy == "scd2" else ()
    stored = [column for column in session.columns(draft.target) if column.name not in added]
    nulls = _null_columns(query, session.backend.dialect)
    try:
        plan_fit(draft, model, columns, stored, lambda name: name.lower() not in nulls)
    except DatabaseError:
        raise
    except TealError as error:
        raise mistake(Place(model.file), str(error)) from None


@quietly()
def _null_columns(query: str, dialect: str) -> set[str]:
    with suppress(sqlglot.errors.SqlglotError):
        aliases = sqlglot.parse_one(query, dialect).find_all(exp.Alias)
        return {one.alias.lower() for one in aliases if isinstance(one.this, exp.Null)}
    return set()
