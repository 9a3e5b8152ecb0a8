"""Finds the models that are missing or were edited since they were last built."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from teal_dagster.engine.pipelines.output_files import OutputFiles
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.errors import TealError
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model
from teal_dagster.teckel.model import OutputModel


def changed_and_after(run: Run, models: Sequence[Model], notify: Notify, *, results_are_stored: bool) -> list[Model]:
    """Narrow `models` to the changed ones and their descendants."""
    current: set[str] = set()
    stored = [model for model in models if model.in_database]
    for connection in {model.connection for model in stored}:
        with run.session(connection, notify) as session:
            versions, relations = records.code_versions(session), session.relations()
        for model in stored:
            key = records.key(run.project.resolver.relation(model))
            # A script need not create anything.
            exists = model.has_side_effects or key in relations
            if model.connection == connection and exists and versions.get(key) == model.code_version:
                current.add(model.name)
    for model in models:
        written = not isinstance(model, OutputModel) or OutputFiles(run, model).parts()
        if not model.in_database and results_are_stored and written:
            result = (
                run.result_store.open(run.result_path(model))
                if isinstance(model, OutputModel)
                else PythonResult(run, model, notify).open()
            )
            with suppress(TealError), result as saved:
                current |= {model.name} if saved and saved.code_version == model.code_version else set()
    due = reach({model.name for model in models} - current, run.project.downstreams.__getitem__)
    return [model for model in models if model.name in due]
