"""Stores what a user's own asset returns."""

from __future__ import annotations

from teal_dagster.backends.draft import open_draft
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.transfer.rows import ArrowRows
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation


def store_frame(run: Run, connection: str, relation: Relation, value: object, notify: Notify) -> int:
    """Replace the table with the frame's rows, in one transaction. Return their count."""
    from teal_dagster.engine.result_store import as_reader

    project = run.project
    if project.env:
        raise TealError(f"In the environment '{project.env}' this IO manager would write production's {relation}.")
    for model in project.built.values():
        same_name = str(project.resolver.relation(model)).lower() == str(relation).lower()
        if same_name and project.same_database(model.connection, connection):
            raise TealError(f"The table {relation} belongs to the model {model.name}. Give the asset another key.")
    reader = as_reader(value)
    if reader is None:
        raise TealError(f"The asset must return a pandas DataFrame or Arrow data, not {type(value).__name__}.")
    with run.session(connection, notify) as session:
        session.create_schema(relation.schema or "")
        loaded = ArrowRows(reader).copy_to(session, "_teal_frame")
        with session.turn(relation):
            draft = open_draft(session, relation)
            with draft.publishing():
                return draft.replace_table(f"SELECT * FROM {session.sql(loaded)}", ())
