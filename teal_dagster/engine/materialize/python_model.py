"""Stores the frame that a Python model returns."""

from __future__ import annotations

from contextlib import suppress

from teal_dagster.backends.batches import spooled
from teal_dagster.backends.session import Session, temporary_name
from teal_dagster.engine.materialize.incremental import IncrementalMaterializer
from teal_dagster.engine.materialize.loaded import LoadedMaterializer
from teal_dagster.engine.result_store import as_reader
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.rows import ArrowRows
from teal_dagster.engine.transfer.typed_rows import through_duckdb
from teal_dagster.engine.user_code import Partition, PythonInputs, TaskContext, call, input_files, running_user_code
from teal_dagster.errors import TealError
from teal_dagster.project.loaded import PythonModel


class PythonModelMaterializer(LoadedMaterializer):
    model: PythonModel

    @property
    def connections(self) -> list[str]:
        """Also the files that the function may open, since files must be locked in order and before any model."""
        model, project = self.model, self.project
        names = [*super().connections, *input_files(self.run, model)]
        names += [
            home_connection(project, project.models[one]) for one in model.profile.inputs or () if one in project.models
        ]
        for name in project.connections:
            with suppress(TealError):
                if any(quote + name + quote in model.python for quote in "'\"") and self.run.backend(name).locks_a_file:
                    names.append(name)
        return names

    def load(self) -> str:
        model, session = self.model, self.session
        context = TaskContext(self.run, model, PythonInputs(self.inputs, self.batch_request), self.log)
        context.is_incremental = model.adds_to_history and self.has_history
        if model.profile.partition_by and (window := self.task.window):
            context.partition = Partition(window.start, window.end)
        with running_user_code(self.log):
            value = call(self.project.root, model, context, None)
            reader = as_reader(value)
            if reader is value and reader is not None:
                # It runs the user's code as it is read, which must not happen on a driver's thread.
                reader = spooled(reader)
        if reader is None:
            returned = "None" if value is None else type(value).__name__
            raise TealError(f"The function must return a DataFrame or Arrow data, and it returned {returned}.")
        if not reader.schema.names:
            if context.is_incremental:
                return f"SELECT * FROM {session.sql(self.relation)} WHERE 1 = 0"
            raise TealError("The function returned a frame with no columns. Name them, even if there are no rows.")

        def staged(target: Session) -> str:
            return f"SELECT * FROM {target.sql(ArrowRows(reader).copy_to(target, temporary_name()))}"

        return through_duckdb(session, model.typed_columns, staged) if model.typed_columns else staged(session)


class IncrementalPythonModelMaterializer(PythonModelMaterializer, IncrementalMaterializer):
    pass


MATERIALIZER, INCREMENTAL = PythonModelMaterializer, IncrementalPythonModelMaterializer
