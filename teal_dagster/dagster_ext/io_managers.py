"""The IO manager of a connection, which does the writing and hands rows to consumers."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.dagster_ext.steps import check_fields
from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.materialize.build import build
from teal_dagster.engine.materialize.user_frames import store_frame
from teal_dagster.engine.results import Blocked, BuildResult, ExternalSource
from teal_dagster.engine.run import Run, backend_class
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.upstreams import upstream_of
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import Relation

#: In the metadata of an input of our own steps: the model that it stands for.
UPSTREAM = "teal/model"
_DEFAULT_SCHEMA = "public"


class ConnectionIOManager(dg.IOManager):
    def __init__(self, run: Run, connection: str, specs: Specs) -> None:
        self.run, self.connection, self.specs = run, connection, specs

    def handle_output(self, context: dg.OutputContext, obj: object) -> Iterator[dg.DagsterEvent]:  # type: ignore[override]
        """Materialize a model, or store the frame that a user's own asset returned."""
        try:
            if isinstance(obj, BuildRequest):
                yield from self._record(context, obj.model, reporting(partial(self._build, context, obj)))
            else:
                context.add_output_metadata(reporting(partial(self._store, context, obj)))
        except dg.Failure:
            # Dagster would drop the results of the blocking tests.
            yield from dg.OpExecutionContext.get().consume_events()
            raise

    def load_input(self, context: dg.InputContext) -> Any:
        """Give a model's rows: unread to our own steps, which read them under their lock, and loaded to a user's."""
        if name := (context.definition_metadata or {}).get(UPSTREAM):
            return upstream_of(self.run, self.run.project.models[name], context.log.warning)
        return reporting(partial(self._read, context))

    def _build(self, context: dg.OutputContext, request: BuildRequest) -> BuildResult:
        try:
            return build(self.run, request, context.log)
        except Blocked as blocked:
            for check, one in blocked.check_results.items():
                fields = check_fields(check, self.specs.check_key(check), one)
                evaluation: Any = dg.AssetCheckEvaluation(**fields, blocking=True)
                dg.OpExecutionContext.get().log_event(evaluation)
            raise

    def _record(self, context: dg.OutputContext, model: Model, result: BuildResult) -> Iterator[dg.DagsterEvent]:
        if result.data_version:
            dg.OpExecutionContext.get().set_data_version(context.asset_key, dg.DataVersion(result.data_version))
        # Not as the output's metadata, which Dagster stores twice, and again for each partition of a range.
        details = metadata.details(result, model, self._key, context.log.warning)
        if not context.has_asset_partitions:
            dg.AssetExecutionContext.get().add_asset_metadata(details, context.asset_key)
            context.add_output_metadata(metadata.of_build(result))
            return
        asked = dg.OpExecutionContext.get().partition_key_range
        _record_all_of(context, asked)
        by_partition, last = metadata.of_partitions(result), asked.end
        by_partition[last] = by_partition.get(last, {}) | metadata.of_build(result) | details
        if self.specs.calendar and result.window and self.run.task.catches_up:
            # Dagster records the run's own partition, which is the last.
            yield from _record_earlier(context, self.specs.calendar.keys_in(result.window)[:-1], by_partition)
        _add_partition_metadata(context, by_partition)

    def _key(self, source: str | ExternalSource) -> dg.AssetKey:
        return self.specs.key(source) if isinstance(source, str) else self.specs.external_key(source)

    def _store(self, context: dg.OutputContext, value: object) -> dict[str, Any]:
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
            window = None
            if self.specs.calendar and model.profile.partition_by and context.has_asset_partitions:
                window = self.specs.calendar.between(*context.asset_partitions_time_window)
            value = upstream_of(self.run, model, context.log.warning).to_python(
                Handover.RESULT, window=window, stream=stream
            )
        else:
            with self.run.session(self.connection, context.log.warning) as session:
                value = Rows.of(session, self._relation(context)).to_arrow(stream=stream)
        return as_data_frame(value) if isinstance(value, pa.Table) and wanted is not pa.Table else value

    def _relation(self, context: dg.OutputContext | dg.InputContext) -> Relation:
        if not context.has_asset_key:
            raise TealError("This IO manager names a table after an asset's key, so it cannot serve a plain op.")
        schema, name = [_DEFAULT_SCHEMA, *context.asset_key.path][-2:]
        return backend_class(self.run.project, self.connection).relation(schema, name)


def _record_earlier(
    context: dg.OutputContext, keys: Sequence[str], by_partition: Mapping[str, Mapping[str, Any]]
) -> Iterator[dg.DagsterEvent]:
    """There may be years of hours. So only the first is logged, and the rest are stored as lean copies of its event."""
    step, lean = context.step_context, None
    for key in keys:
        built = dg.AssetMaterialization(context.asset_key, partition=key, metadata=by_partition.get(key))
        if lean is None:
            event = dg.DagsterEvent.asset_materialization(step, built)
            # Dagster derives the step's handle again as it reads the event.
            lean = event._replace(step_handle=None, logging_tags={}, message=None, pid=None)
        else:
            event = lean._replace(event_specific_data=lean.step_materialization_data._replace(materialization=built))
            step.instance.report_dagster_event(event, step.run_id, logging.DEBUG)
        yield event


def _record_all_of(context: dg.OutputContext, asked: dg.PartitionKeyRange) -> None:
    """Dagster cuts an output's range at its last partition, and would record the current one under no key."""
    definition = cast(dg.TimeWindowPartitionsDefinition, context.asset_partitions_def)
    first, last = map(definition.time_window_for_partition_key, (asked.start, asked.end))
    context._asset_partitions_subset = definition.get_partition_subset_in_time_window(
        dg.TimeWindow(first.start, last.end)
    )


def _add_partition_metadata(context: dg.OutputContext, by_partition: Mapping[str, Mapping[str, Any]]) -> None:
    """Answer the step's own look-up. `add_asset_metadata` lists the whole range at each call, which is quadratic."""
    step: Any = context.step_context
    step.get_asset_metadata = lambda asset_key, partition_key=None: by_partition.get(partition_key, {})


def io_manager(specs: Specs, connection: str) -> dg.IOManagerDefinition:
    run_key = specs.names.run_resource

    @dg.io_manager(required_resource_keys={run_key}, description=f"Writes and reads the connection '{connection}'.")
    def teal_io_manager(context: dg.InitResourceContext) -> ConnectionIOManager:
        return ConnectionIOManager(getattr(context.resources, run_key), connection, specs)

    return teal_io_manager
