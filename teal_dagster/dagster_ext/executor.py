"""An executor that runs steps on threads of one process, where they share database handles."""

from __future__ import annotations

import asyncio
import contextvars
import ctypes
import logging
import os
import queue
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable
from dagster._core.execution.compute_logs import create_compute_log_file_key
from dagster._core.execution.context.system import PlanExecutionContext, PlanOrchestrationContext, StepExecutionContext
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.execute_plan import (
    _handle_compute_log_setup_error,
    _trigger_hook,
    dagster_event_sequence_for_step,
)
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.plan.step import ExecutionStep
from dagster._core.execution.retries import RetryMode, get_retries_config
from dagster._core.execution.tags import get_tag_concurrency_limits_config

from teal_dagster.dagster_ext.names import CORES_TAG, MODEL_TAG, PYTHON_TAG
from teal_dagster.engine.run import Run
from teal_dagster.engine.working_directory import working_in
from teal_dagster.project.selection import across_gaps

MIN_DEFAULT_THREADS = 4
_POLL_SECONDS = 0.1
# After a cancel: how long steps get to stop by themselves, and how long before they are left behind.
_GRACE_SECONDS = 0.5
_GIVE_UP_SECONDS = 10.0


@dg.executor(
    name="teal",
    config_schema={
        "max_concurrent": dg.Field(
            int, default_value=0, description="Steps at a time. 0 means `cores` from config.yaml, else at least 4."
        ),
        "capture_logs": dg.Field(bool, default_value=True, description="Keep what steps print with the run."),
        "retries": get_retries_config(),
        "tag_concurrency_limits": get_tag_concurrency_limits_config(),
    },
)
def teal_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Runs each step on a thread of the run's process, so that independent models overlap."""
    return ThreadExecutor(context.executor_config)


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
        with pooled(plan_context.instance), alive(plan_context.instance, plan_context.run_id):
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
                yield from _capture_logs(job_context, execution_plan, stack)
            yield from stack.enter_context(closing(_Workers(job_context, active))).events()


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


def _capture_logs(context: PlanExecutionContext, plan: ExecutionPlan, stack: ExitStack) -> Iterator[dg.DagsterEvent]:
    manager = context.instance.compute_log_manager
    key = manager.build_log_key_for_run(context.run_id, create_compute_log_file_key())
    try:
        captured = stack.enter_context(manager.capture_logs(key))
    except Exception:
        yield from _handle_compute_log_setup_error(context, sys.exc_info())
    else:
        yield dg.DagsterEvent.capture_logs(context, plan.step_keys_to_execute, key, captured)


@dataclass(eq=False)
class _Worker:
    context: StepExecutionContext
    thread: threading.Thread = field(init=False)
    events: list[dg.DagsterEvent] = field(default_factory=list)
    error: BaseException | None = None


class _Workers:
    """Starts the steps that Dagster says are ready, and hands their events back to the main thread."""

    def __init__(self, context: PlanExecutionContext, active: ActiveExecution) -> None:
        self.context, self.active = context, active
        self.running: set[_Worker] = set()
        self.finished: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self.home = Path.cwd()

    def events(self) -> Iterator[dg.DagsterEvent]:
        while not self._is_complete():
            if self.active.check_for_interrupts():
                self.active.mark_interrupted()
                for worker in self._stop():
                    yield from worker.events
                raise dg.DagsterExecutionInterruptedError
            for step in self.active.get_steps_to_execute():
                self._start(step)
            yield from self.active.concurrency_event_iterator(self.context)
            # Each question to Dagster walks all pending steps, so it is asked only when there is an answer.
            if self.active._pending_skip or self.active._pending_abandon:
                yield from self.active.plan_events_iterator(self.context)
                continue
            with suppress(queue.Empty):
                yield from self._settle(self.finished.get(timeout=_POLL_SECONDS))
                while True:
                    yield from self._settle(self.finished.get_nowait())

    def _is_complete(self) -> bool:
        # A property in Dagster 1.13.27, and a method by 1.13.33.
        complete: Any = self.active.is_complete
        return bool(complete() if callable(complete) else complete)

    def _start(self, step: ExecutionStep) -> None:
        context = self.context.for_step(step, self.active.get_known_state())
        assert isinstance(context, StepExecutionContext)
        worker = _Worker(context)
        worker.thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._work, worker), name=step.key, daemon=True
        )
        self.running.add(worker)
        worker.thread.start()

    def _work(self, worker: _Worker) -> None:
        context = worker.context
        self._keep_to_own_thread(context.log.handlers[0])
        try:
            with ExitStack() as stack:
                ours = CORES_TAG in (context.step.tags or {})
                stack.enter_context(nullcontext() if ours else working_in(self.home))
                if not ours:
                    context._event_loop = stack.enter_context(closing(asyncio.new_event_loop()))
                # Each event is in the event log as soon as it is made.
                for event in dagster_event_sequence_for_step(context):
                    worker.events.append(event)
        except BaseException as error:
            worker.error = error
        finally:
            self.finished.put(worker)

    def _keep_to_own_thread(self, handler: Any) -> None:
        """Every running step listens to the same Python loggers; leave the other steps' records to them."""
        me, dagsters_filter = threading.get_ident(), handler.filter

        def is_mine(record: logging.LogRecord) -> bool:
            return record.thread == me or all(record.thread != worker.thread.ident for worker in list(self.running))

        # Dagster's handler overrides this method and ignores added filters.
        handler.filter = lambda record: is_mine(record) and dagsters_filter(record)

    def _settle(self, worker: _Worker) -> Iterator[dg.DagsterEvent]:
        """Tell Dagster of a step's events only now that its thread has ended, or a retry would race with it."""
        self.running.remove(worker)
        for event in worker.events:
            yield event
            self.active.handle_event(event)
        if worker.error:
            raise worker.error
        self.active.verify_complete(self.context, worker.context.step.key)
        yield from _trigger_hook(worker.context, worker.events)

    def _stop(self) -> set[_Worker]:
        """Stop the running steps. A signal reaches only the main thread, so each query is interrupted from here."""
        workers, self.running = self.running, set()
        resources = self.context.scoped_resources_builder.resource_instance_dict.values()
        started, interrupted = time.monotonic(), False
        while alive := [worker.thread for worker in workers if worker.thread.is_alive()]:
            waited = time.monotonic() - started
            if waited > _GIVE_UP_SECONDS:
                break
            # Again and again, since an interrupt just before a statement starts is lost.
            for run in resources:
                if isinstance(run, Run):
                    run.cancel()
            if waited > _GRACE_SECONDS and not interrupted:
                interrupted = True
                for worker in workers:
                    _interrupt_python(worker)
            alive[0].join(_POLL_SECONDS)
        return workers

    def close(self) -> None:
        self._stop()


def _interrupt_python(worker: _Worker) -> None:
    """Raise in a thread that runs a user's Python code, as a signal would on the main thread."""
    tags = worker.context.step.tags or {}
    if worker.thread.is_alive() and (PYTHON_TAG in tags or CORES_TAG not in tags):
        error = ctypes.py_object(dg.DagsterExecutionInterruptedError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker.thread.ident or 0), error)
