"""The threads that run a plan's steps."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.execution.context.system import PlanExecutionContext, StepExecutionContext
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.execute_plan import (
    _trigger_hook,
    dagster_event_sequence_for_step,
)
from dagster._core.execution.plan.objects import step_failure_event_from_exc_info
from dagster._core.execution.plan.step import ExecutionStep

from teal_dagster.backends.shared_file import SharedFile
from teal_dagster.dagster_ext.executor.interrupts import awaited_processes, raise_in
from teal_dagster.dagster_ext.executor.logs import keeping_prints
from teal_dagster.dagster_ext.names import CORES_TAG, PYTHON_TAG
from teal_dagster.engine.run import Run
from teal_dagster.engine.working_directory import working_in

_POLL_SECONDS = 0.1
_STATUS_POLL_SECONDS = 1.0
# After a cancel: how long steps get to stop by themselves, and how long before they are left behind.
_GRACE_SECONDS = 0.5
_GIVE_UP_SECONDS = 5.0


@dataclass(eq=False)
class _Worker:
    context: StepExecutionContext
    thread: threading.Thread = field(init=False)
    events: list[dg.DagsterEvent] = field(default_factory=list)
    error: BaseException | None = None

    @property
    def is_ours(self) -> bool:
        return CORES_TAG in (self.context.step.tags or {})

    @property
    def is_python_asset(self) -> bool:
        return PYTHON_TAG in (self.context.step.tags or {})


class Workers:
    """Starts the steps that Dagster says are ready, and hands their events back to the main thread."""

    def __init__(
        self, context: PlanExecutionContext, active: ActiveExecution, *, keep_prints: bool, fail_fast: bool
    ) -> None:
        self.fail_fast, self.has_failed = fail_fast, False
        self.context, self.active, self.keep_prints = context, active, keep_prints
        resources = context.scoped_resources_builder.resource_instance_dict.values()
        self.runs = [one for one in resources if isinstance(one, Run)]
        self.status_read_at = time.monotonic()
        # Here, so that loading definitions does not import SQLAlchemy.
        from teal_dagster.dagster_ext.executor.lean_steps import LeanSteps

        self.lean = LeanSteps(context, active)
        self.running: set[_Worker] = set()
        self.finished: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self.home = Path.cwd()

    def events(self) -> Iterator[dg.DagsterEvent]:
        while not self._is_complete():
            if self.active.check_for_interrupts() or self._is_terminated():
                self.active.mark_interrupted()
                for worker in self._stop():
                    yield from worker.events
                raise dg.DagsterExecutionInterruptedError
            for step in self.active.get_steps_to_execute():
                if self.fail_fast and self.has_failed:
                    self.active.mark_abandoned(step.key)
                else:
                    self._start(step)
            yield from self.active.concurrency_event_iterator(self.context)
            # Each question to Dagster walks all pending steps, so it is asked only when there is an answer.
            if self.active._pending_skip or self.active._pending_abandon:
                yield from self.active.plan_events_iterator(self.context)
                continue
            if self.fail_fast and self.has_failed and not self.running:
                continue
            with suppress(queue.Empty):
                yield from self._settle(self.finished.get(timeout=_POLL_SECONDS))
                while True:
                    yield from self._settle(self.finished.get_nowait())

    def _is_terminated(self) -> bool:
        """No launcher can signal a run that began in a terminal, so Terminate only changes its status."""
        if time.monotonic() - self.status_read_at < _STATUS_POLL_SECONDS:
            return False
        statuses = [dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED]
        found = self.context.instance.get_runs_count(dg.RunsFilter(run_ids=[self.context.run_id], statuses=statuses))
        self.status_read_at = time.monotonic()
        return bool(found)

    def _is_complete(self) -> bool:
        # A property in Dagster 1.13.27, and a method by 1.13.33.
        complete: Any = self.active.is_complete
        return bool(complete() if callable(complete) else complete)

    def _start(self, step: ExecutionStep) -> None:
        is_ours = CORES_TAG in (step.tags or {})
        context = self.lean.context_for(step) if is_ours else self.context.for_step(step, self.active.get_known_state())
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
                if not worker.is_ours:
                    stack.enter_context(self._as_if_alone(context))
                elif worker.is_python_asset and self.keep_prints:
                    stack.enter_context(keeping_prints(context))
                # Each event is in the event log as soon as it is made.
                for event in dagster_event_sequence_for_step(context):
                    worker.events.append(event)
        except BaseException as error:
            worker.error = error
        finally:
            self.finished.put(worker)

    @contextmanager
    def _as_if_alone(self, context: StepExecutionContext) -> Iterator[None]:
        """Give a user's own step what a process would: its folder, an event loop, and database files to open."""
        with working_in(self.home), SharedFile.lending(), closing(asyncio.new_event_loop()) as context._event_loop:
            try:
                yield
            finally:
                # It may have written to any table.
                for run in self.runs:
                    run.seen.clear()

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
            self.has_failed |= event.is_step_failure
        if worker.error:
            raise worker.error
        self.active.verify_complete(self.context, worker.context.step.key)
        yield from _trigger_hook(worker.context, worker.events)

    def _stop(self) -> set[_Worker]:
        """Stop the running steps. A signal reaches only the main thread, so each query is interrupted from here."""
        workers, self.running = self.running, set()
        started = time.monotonic()
        children: set[subprocess.Popen[bytes]] | None = None
        while alive := [worker for worker in workers if worker.thread.is_alive()]:
            waited = time.monotonic() - started
            if waited > _GIVE_UP_SECONDS:
                break
            # Again and again, since an interrupt just before a statement starts is lost.
            for run in self.runs:
                run.cancel()
            if waited > _GRACE_SECONDS and children is None:
                threads = [one.thread for one in alive if one.is_python_asset or not one.is_ours]
                children = {child for thread in threads for child in awaited_processes(thread)}
                for thread in threads:
                    raise_in(thread)
                for child in children:
                    child.send_signal(signal.SIGINT)
            alive[0].thread.join(_POLL_SECONDS)
        for child in children or ():
            child.kill()
        for worker in alive:
            # Its thread ends with the process, and would leave the step shown as executing.
            try:
                raise dg.DagsterExecutionInterruptedError
            except dg.DagsterExecutionInterruptedError:
                worker.events.append(step_failure_event_from_exc_info(worker.context, sys.exc_info()))
        return workers

    def close(self) -> None:
        self._stop()
