"""An executor that runs steps on threads of one process, where they share database handles."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

import dagster as dg
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable
from dagster._core.execution.context.system import PlanExecutionContext, PlanOrchestrationContext
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.retries import RetryMode

from teal_dagster.dagster_ext.executor.logs import capture_run_logs
from teal_dagster.dagster_ext.executor.workers import Workers
from teal_dagster.dagster_ext.garbage import fewer_collections
from teal_dagster.dagster_ext.names import CORES_TAG, MODEL_TAG
from teal_dagster.engine.run import Run
from teal_dagster.project.selection import across_gaps

MIN_DEFAULT_THREADS = 4


class ThreadExecutor(dg.Executor):
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    @property
    def retries(self) -> RetryMode:
        return RetryMode.from_config(self.config["retries"]) or RetryMode.ENABLED

    def execute(
        self, plan_context: PlanOrchestrationContext, execution_plan: ExecutionPlan
    ) -> Iterator[dg.DagsterEvent]:
        # Here, so that loading definitions does not import SQLAlchemy.
        from teal_dagster.dagster_ext.event_log import pooled
        from teal_dagster.dagster_ext.instance import alive

        yield dg.DagsterEvent.engine_event(
            plan_context,
            f"Executing up to {self._width(execution_plan)} steps at a time on threads (pid: {os.getpid()})",
            EngineEventData.in_process(os.getpid(), None),
        )
        resources = PlanExecutionContextManager(
            job=plan_context.job,
            retry_mode=plan_context.retry_mode,
            execution_plan=execution_plan,
            run_config=plan_context.run_config,
            dagster_run=plan_context.dagster_run,
            instance=plan_context.instance,
            raise_on_error=plan_context.raise_on_error,
            output_capture=plan_context.output_capture,
        )
        with fewer_collections(), pooled(plan_context.instance), alive(plan_context.instance, plan_context.run_id):
            yield from ExecuteRunWithPlanIterable(execution_plan, self._events, resources)

    def _width(self, plan: ExecutionPlan) -> int:
        cores = max((int((step.tags or {}).get(CORES_TAG, 0)) for step in plan.steps), default=0)
        return int(self.config["max_concurrent"] or cores or max(MIN_DEFAULT_THREADS, os.cpu_count() or 1))

    def _events(self, job_context: PlanExecutionContext, execution_plan: ExecutionPlan) -> Iterator[dg.DagsterEvent]:
        with ExitStack() as stack:
            pools = stack.enter_context(InstanceConcurrencyContext(job_context.instance, job_context.dagster_run))
            active = execution_plan.start(
                retry_mode=job_context.retry_mode,
                max_concurrent=self._width(execution_plan),
                tag_concurrency_limits=self.config.get("tag_concurrency_limits"),
                instance_concurrency_context=pools,
            )
            _bridge_gaps(active, job_context, execution_plan)
            stack.enter_context(active)
            if self.config["capture_logs"]:
                yield from capture_run_logs(job_context, execution_plan, stack)
            yield from stack.enter_context(
                closing(
                    Workers(
                        job_context, active, keep_prints=self.config["keep_prints"], fail_fast=self.config["fail_fast"]
                    )
                )
            ).events()


def _bridge_gaps(active: ActiveExecution, context: PlanExecutionContext, plan: ExecutionPlan) -> None:
    """Dagster forgets that c comes after a when b, between them, is left out. But b may be a view of a."""
    steps: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for step in plan.get_steps_to_execute_in_topo_order():
        resource, _, model = (step.tags or {}).get(MODEL_TAG, "").partition(" ")
        steps[resource] |= {model: step.key} if model else {}
    for resource, keys in steps.items():
        run = context.scoped_resources_builder.resource_instance_dict.get(resource)
        for model, ancestors in across_gaps(run.project, keys).items() if isinstance(run, Run) else ():
            if keys[model] in active._executable:
                active._executable.remove(keys[model])
            active._pending[keys[model]] = active._pending.get(keys[model], set()) | {keys[name] for name in ancestors}
