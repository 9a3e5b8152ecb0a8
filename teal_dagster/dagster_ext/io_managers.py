"""The IO manager of a connection, which does the writing and hands rows to consumers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import dagster as dg

from teal_dagster.backends.base import Relation
from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.materialize.database import build
from teal_dagster.engine.materialize.python import Executor, run_python
from teal_dagster.engine.materialize.refresh import why_not_refreshed
from teal_dagster.engine.materialize.user_frames import store_frame
from teal_dagster.engine.metadata.sources import ExternalSource
from teal_dagster.engine.results import Blocked, BuildRequest
from teal_dagster.engine.run import Run, backend_class
from teal_dagster.engine.transfer.upstreams import Rows, Upstream
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover

#: In the metadata of an input of our own steps: the model that it stands for.
SOURCE = "teal/model"
_DEFAULT_SCHEMA = "public"


class ConnectionIOManager(dg.IOManager):
    def __init__(self, run: Run, connection: str, specs: Specs, executors: Mapping[str, Executor]) -> None:
        self.run, self.connection, self.specs, self.executors = run, connection, specs, executors

    def handle_output(self, context: dg.OutputContext, obj: object) -> Iterator[dg.DagsterEvent]:  # type: ignore[override]
        try:
            context.add_output_metadata(reporting(partial(self._write, context, obj)))
        except dg.Failure:
            if isinstance(obj, BuildRequest) and not all(
                check_result.passed for check_result in obj.check_results.values()
            ):
                yield from obj.refusal_events(obj.check_results)
            raise

    def load_input(self, context: dg.InputContext) -> Any:
        if name := (context.definition_metadata or {}).get(SOURCE):
            return Upstream(self.run, self.run.project.models[name], context.log.warning)
        return reporting(partial(self._read, context))

    def _write(self, context: dg.OutputContext, value: object) -> dict[str, Any]:
        if not isinstance(value, BuildRequest):
            return self._write_users_frame(context, value)
        if value.model.name in self.run.task.full_refresh and (why := why_not_refreshed(value.model)):
            context.log.warning(f"The full refresh leaves the rows of {value.model.name} as they are: {why}.")
        try:
            if value.model.kind == "raw":
                built = run_python(self.run, value, context.log, self.executors.get(value.model.name))
            elif value.model.output:
                from teal_dagster.engine.materialize.file import write_output

                built = write_output(self.run, value, context.log.warning)
            else:
                built = build(self.run, value, context.log.warning)
        except Blocked as blocked:
            value.check_results = blocked.check_results
            raise
        if self.specs.calendar and built.window and self.run.task.catches_up:
            # Dagster records the run's own partition, which is the last.
            for key in self.specs.calendar.keys_in(built.window)[:-1]:
                context.log_event(dg.AssetMaterialization(context.asset_key, partition=key))
        # Not as the output's metadata, which Dagster stores twice, and again for each partition of a range.
        last = context.asset_partition_key_range.end if context.has_asset_partitions else None
        details = metadata.details(built, value.model, self._key, context.log.warning)
        dg.AssetExecutionContext.get().add_asset_metadata(details, context.asset_key, partition_key=last)
        return metadata.of_build(built)

    def _key(self, source: str | ExternalSource) -> dg.AssetKey:
        return self.specs.key(source) if isinstance(source, str) else self.specs.external_key(source)

    def _write_users_frame(self, context: dg.OutputContext, value: object) -> dict[str, Any]:
        if context.has_asset_partitions:
            raise TealError("This IO manager replaces the whole table, so it refuses a partitioned asset.")
        relation = self._relation(context)
        rows = store_frame(self.run, self.connection, relation, value, context.log.warning)
        return {metadata.ROW_COUNT: rows, metadata.TABLE_NAME: str(relation)}

    def _read(self, context: dg.InputContext) -> Any:
        """Give a user's own asset a relation, or its partitions of one, as its annotation asks."""
        import pyarrow as pa

        from teal_dagster.engine.result_store import as_data_frame

        wanted = context.dagster_type.typing_type
        stream = wanted is pa.RecordBatchReader
        if context.has_asset_key and context.asset_key in self.specs.models_by_key:
            model = self.run.project.models[self.specs.models_by_key[context.asset_key]]
            how = Handover.RESULT if model.kind == "custom" else Handover.RELATION
            window = None
            if self.specs.calendar and model.profile.partition_by and context.has_asset_partitions:
                window = self.specs.calendar.between(*context.asset_partitions_time_window)
            value = Upstream(self.run, model, context.log.warning).to_python(how, window=window, stream=stream)
        else:
            with self.run.session(self.connection, context.log.warning) as session:
                value = Rows.of(session, self._relation(context)).to_arrow(stream=stream)
        return as_data_frame(value) if isinstance(value, pa.Table) and wanted is not pa.Table else value

    def _relation(self, context: dg.OutputContext | dg.InputContext) -> Relation:
        if not context.has_asset_key:
            raise TealError("This IO manager names a table after an asset's key, so it cannot serve a plain op.")
        schema, name = [_DEFAULT_SCHEMA, *context.asset_key.path][-2:]
        return backend_class(self.run.project, self.connection).relation(schema, name)


def io_manager(specs: Specs, connection: str, executors: Mapping[str, Executor]) -> dg.IOManagerDefinition:
    run_key = specs.names.run_resource

    @dg.io_manager(required_resource_keys={run_key}, description=f"Writes and reads the connection '{connection}'.")
    def teal_io_manager(context: dg.InitResourceContext) -> ConnectionIOManager:
        return ConnectionIOManager(getattr(context.resources, run_key), connection, specs, executors)

    return teal_io_manager
