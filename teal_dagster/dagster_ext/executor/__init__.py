"""The executor of a project's definitions. Dagster gives it to every job of their code location."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._config import process_config
from dagster._core.definitions.executor_definition import IN_PROC_CONFIG, MULTI_PROC_CONFIG
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.execution.retries import get_retries_config
from dagster._core.execution.tags import get_tag_concurrency_limits_config

from teal_dagster.dagster_ext.executor.threads import ThreadExecutor
from teal_dagster.dagster_ext.names import CORES_TAG

_STOCK = dg.multi_or_in_process_executor
_STOCK_MODES = {"multiprocess": MULTI_PROC_CONFIG, "in_process": IN_PROC_CONFIG}


@dg.executor(
    name="teal",
    config_schema={
        "max_concurrent": dg.Field(
            int, default_value=0, description="Steps at a time. 0 means `cores` from config.yaml, else at least 4."
        ),
        "capture_logs": dg.Field(bool, default_value=True, description="Keep all that the run's process prints."),
        "keep_prints": dg.Field(bool, default_value=False, description="Keep what each Python asset prints by itself."),
        "fail_fast": dg.Field(bool, default_value=False, description="Start no step once one has failed."),
        "retries": get_retries_config(),
        "tag_concurrency_limits": get_tag_concurrency_limits_config(),
        **{
            mode: dg.Field(field.config_type, is_required=False, description=field.description)
            for mode, field in _STOCK_MODES.items()
        },
    },
    requirements=_STOCK.get_requirements,
)
def teal_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Runs a Teal project's steps on threads, and any other job as Dagster would by default."""
    config: Mapping[str, Any] = context.executor_config
    stock_config = {mode: config[mode] for mode in _STOCK_MODES if mode in config}
    if not stock_config and _wants_threads(context):
        return ThreadExecutor(config)
    stock_config = stock_config or {"multiprocess": process_config(MULTI_PROC_CONFIG.config_type, {}).value}
    assert _STOCK.executor_creation_fn
    return _STOCK.executor_creation_fn(dg.InitExecutorContext(context.job, _STOCK, stock_config, context.instance))


def _wants_threads(context: dg.InitExecutorContext) -> bool:
    config = context.executor_config
    has_our_steps = any(CORES_TAG in op.tags for op in context.job.get_definition().graph.iterate_op_defs())
    was_asked_for = context.executor_def is not teal_executor or any(
        map(config.get, ("max_concurrent", "tag_concurrency_limits"))
    )
    can_start_processes = isinstance(context.job, ReconstructableJob) and not context.instance.is_ephemeral
    return has_our_steps or was_asked_for or not can_start_processes
