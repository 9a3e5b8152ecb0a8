"""Runs the script of a `custom` model inside the model's transaction."""

from __future__ import annotations

from teal_dagster.backends.session import Session
from teal_dagster.backends.statements import Statement
from teal_dagster.engine.rendering import Script

_CONTROL = {
    "BEGIN": "begin",
    "START": "begin",
    "COMMIT": "commit",
    "END": "commit",
    "ROLLBACK": "undo",
    "ABORT": "undo",
}


def run_script(session: Session, script: Script) -> int:
    """Return the number of rows that the statements wrote."""
    statements = [statement for statement in script.statements() if _control(statement) != "begin"]
    # The model's own commit stands in for the last one, so that the bookkeeping is part of it.
    while statements and _control(statements[-1]) == "commit":
        statements.pop()
    written = 0
    for statement in statements:
        with script.locating(statement):
            if control := _control(statement):
                (session.commit if control == "commit" else session.rollback)()
                session.begin()
            else:
                written += session.perform(statement.text)
    return written


def _control(statement: Statement) -> str | None:
    about_this_transaction = not {"TO", "PREPARED"} & set(statement.words)
    return _CONTROL.get(statement.words[0]) if statement.words and about_this_transaction else None
