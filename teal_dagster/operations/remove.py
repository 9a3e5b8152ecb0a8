"""Drops or empties one model's relation, and keeps the bookkeeping true."""

from __future__ import annotations

from teal_dagster.backends.draft import open_draft
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.errors import UsageError
from teal_dagster.project.model import Model, RawModel
from teal_dagster.project.resolver import bookkeeping_table
from teal_dagster.teckel.model import OutputModel


def remove(run: Run, model: Model, notify: Notify, *, rows_only: bool) -> bool:
    """Return whether there was anything to remove."""
    if not model.is_built:
        raise UsageError(f"{model.name} is only read by this project.")
    if isinstance(model, OutputModel):
        raise UsageError(f"{model.name} is a pipeline's output. Remove {model.output.file.path} yourself.")
    if isinstance(model, RawModel):
        if rows_only:
            raise UsageError(f"{model.name} is a Python asset. `drop` removes its stored result.")
        return PythonResult(run, model, notify).forget()
    if not run.backend(model.connection).exists():
        return False
    relation = run.project.resolver.relation(model)
    with run.session(model.connection, notify) as session, session.turn(relation):
        draft = open_draft(session, relation)
        if rows_only and draft.stored == "view":
            raise UsageError(f"{model.name} is a view, and has no rows of its own.")
        if not draft.stored:
            return False
        with errors_in(model.file), session.transaction():
            record = records.read(session, relation) if session.kind(records.table(relation.env)) else None
            if rows_only:
                draft.truncate()
            else:
                draft.drop()
            if record:
                tombstones = [record.tombstones.table] if record.tombstones else []
                # The record stays: its next rows are no news to consumers, and it is owed all of its producers'.
                emptied = record.changed(
                    code_version="", emptied=True, fingerprint=None, tombstones=None, dropped=not rows_only
                )
                records.write(session, relation, emptied, record)
                for name in record.side_tables if draft.stored == "view" else tombstones:
                    open_draft(session, bookkeeping_table(name, relation.env)).drop()
    return True
