"""Runs a user's statements inside a model's transaction."""

from __future__ import annotations

import sqlglot
from sqlglot import exp

from teal_dagster.backends.session import Session
from teal_dagster.backends.statements import Statement, is_query
from teal_dagster.engine.rendering import RenderedSql
from teal_dagster.errors import DatabaseError
from teal_dagster.project.resolver import Relation
from teal_dagster.project.sqlglot_log import quietly

_CONTROL = {
    "BEGIN": "begin",
    "START": "begin",
    "COMMIT": "commit",
    "END": "commit",
    "ROLLBACK": "undo",
    "ABORT": "undo",
}


def commits_midway(script: RenderedSql) -> bool:
    return any(_control(statement) == "commit" for statement in _body(script))


def ends_transaction(script: RenderedSql) -> bool:
    return any(map(_control, _body(script)))


def _body(script: RenderedSql) -> list[Statement]:
    statements = [statement for statement in script.statements() if _control(statement) != "begin"]
    # The model's own commit stands in for the last one, so that tests and bookkeeping are part of it.
    while statements and _control(statements[-1]) == "commit":
        statements.pop()
    return statements


def run_script(
    session: Session, script: RenderedSql, *, framed: bool, result_is_read: bool
) -> tuple[int, Relation | None]:
    """Return the number of rows written and, if framed, a temporary table with the last statement's rows.

    A user's own asset may ask for them in a later run, so they are stored even if no model reads them.
    """
    statements, written = _body(script), 0
    for statement in statements:
        query = framed and statement is statements[-1] and _as_query(statement, script.dialect)
        with script.locating(statement):
            if control := _control(statement):
                (session.commit if control == "commit" else session.rollback)()
                session.begin()
            elif query and (result_is_read or _can_be_stored(session, query)):
                return written, session.stage(query)[0]
            else:
                written += session.perform(statement.text)
    return written, None


def _can_be_stored(session: Session, query: str) -> bool:
    """No table can hold two columns of one name, or what a function with no result returns."""
    try:
        session.describe(query)
    except DatabaseError:
        return False
    return True


@quietly()
def _as_query(statement: Statement, dialect: str) -> str | None:
    """Return a query for the statement's rows, if it gives any."""
    try:
        parsed = sqlglot.parse_one(statement.text, dialect)
    except sqlglot.errors.SqlglotError:
        return statement.text if is_query(statement) else None
    if parsed.args.get("returning"):
        return f"WITH changed AS ({statement.text}\n) SELECT * FROM changed"
    changes = isinstance(parsed, exp.DML) or parsed.args.get("into")
    return statement.text if is_query(statement) and not changes else None


def _control(statement: Statement) -> str | None:
    about_this_transaction = not {"TO", "PREPARED"} & set(statement.words)
    return _CONTROL.get(statement.words[0]) if statement.words and about_this_transaction else None
