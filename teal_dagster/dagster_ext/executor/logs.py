"""Stores what steps print."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.execution.compute_logs import create_compute_log_file_key
from dagster._core.execution.context.system import PlanExecutionContext, StepExecutionContext
from dagster._core.execution.plan.execute_plan import (
    _handle_compute_log_setup_error,
)
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.storage.compute_log_manager import CapturedLogContext, ComputeIOType
from dagster._core.storage.local_compute_log_manager import LocalComputeLogManager

from teal_dagster.secrets import copying_prints


def capture_run_logs(context: PlanExecutionContext, plan: ExecutionPlan, stack: ExitStack) -> Iterator[dg.DagsterEvent]:
    manager = context.instance.compute_log_manager
    key = manager.build_log_key_for_run(context.run_id, create_compute_log_file_key())
    try:
        captured = stack.enter_context(manager.capture_logs(key))
    except Exception:
        yield from _handle_compute_log_setup_error(context, sys.exc_info())
    else:
        yield dg.DagsterEvent.capture_logs(context, plan.step_keys_to_execute, key, captured)


@contextmanager
def keeping_prints(context: StepExecutionContext) -> Iterator[None]:
    """For a run in a terminal, whose file descriptors must stay the terminal's."""
    manager = context.instance.compute_log_manager
    key = manager.build_log_key_for_run(context.run_id, create_compute_log_file_key())
    with ExitStack() as stack:
        if isinstance(manager, LocalComputeLogManager):
            stack.callback(Path(manager.complete_artifact_path(key)).touch)
        streams = {kind.value: stack.enter_context(manager.open_log_stream(key, kind)) for kind in ComputeIOType}
        dg.DagsterEvent.capture_logs(context, [context.step.key], key, CapturedLogContext(key))
        stack.enter_context(copying_prints(streams))
        yield
