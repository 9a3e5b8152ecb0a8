"""Spares our steps the work that Dagster repeats for each, and the events that tell a user nothing."""

from __future__ import annotations

import logging
from collections.abc import Sequence, Set
from typing import Any

import dagster as dg
from dagster._core.definitions.scoped_resources_builder import ScopedResourcesBuilder
from dagster._core.execution.context.system import PlanExecutionContext, StepExecutionContext
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.plan.step import ExecutionStep
from dagster._core.storage.event_log.base import AssetEntry, AssetRecord

from teal_dagster.dagster_ext.event_log.batching import BatchingEventLog

# The outputs stay, since a re-execution goes by them.
_SILENT = {"STEP_INPUT", "LOADED_INPUT", "HANDLED_OUTPUT"}


class LeanSteps:
    def __init__(self, context: PlanExecutionContext, active: ActiveExecution) -> None:
        usual, built = context.scoped_resources_builder, dict[frozenset[str], Any]()

        class Builder(ScopedResourcesBuilder):
            def build(self, required_resource_keys: Set[str] | None) -> Any:
                """Dagster defines a new class for each call."""
                if (keys := frozenset(required_resource_keys or ())) not in built:
                    built[keys] = usual.build(keys)
                return built[keys]

        data = context._execution_data._replace(scoped_resources_builder=Builder(*usual))
        self.context = PlanExecutionContext(
            context.plan_data, data, context.log, context.output_capture, context.event_loop
        )
        self.active, self.first_state = active, active.get_known_state()

    def context_for(self, step: ExecutionStep) -> StepExecutionContext:
        context = self.context.for_step(step, self._known_state())
        assert isinstance(context, StepExecutionContext)
        _leave_out_events(context.log)
        if isinstance(storage := context.instance.event_log_storage, BatchingEventLog):
            _take_provenance_from_run(context, storage)
        return context

    def _known_state(self) -> KnownExecutionState:
        """Its constructor checks every output so far, which is quadratic over a run."""
        active = self.active
        return self.first_state._replace(
            previous_retry_attempts=active._retry_state.snapshot_attempts(),
            dynamic_mappings=dict(active._completed_dynamic_outputs),
            ready_outputs=active._step_outputs,
        )


def _leave_out_events(log: Any) -> None:
    log_event, handler = log.log_dagster_event, log.handlers[0]
    handler._loggers = [one for one in handler._loggers if one.isEnabledFor(logging.ERROR)]

    def log_dagster_event(
        level: str | int, msg: str, dagster_event: dg.DagsterEvent, batch_metadata: Any = None
    ) -> None:
        if dagster_event.event_type_value not in _SILENT:
            log_event(level, msg, dagster_event, batch_metadata)

    log.log_dagster_event = log_dagster_event


def _take_provenance_from_run(context: StepExecutionContext, storage: BatchingEventLog) -> None:
    versions: Any = context._data_version_cache
    fetch = versions._fetch_asset_records

    def fetch_asset_records(keys: Sequence[dg.AssetKey]) -> dict[dg.AssetKey, AssetRecord]:
        built = storage.built_in(context.run_id, keys)
        records: dict[dg.AssetKey, AssetRecord] = fetch([key for key in keys if key not in built])
        for key, record in built.items():
            entry = AssetEntry(asset_key=key, last_materialization_record=record, last_run_id=context.run_id)
            records[key] = AssetRecord(storage_id=0, asset_entry=entry)
        return records

    versions._fetch_asset_records = fetch_asset_records
