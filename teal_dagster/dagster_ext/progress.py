"""Follows a run's events and tells a Listener what they mean for each model and test."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster import DagsterEventType as Type

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.launching import LaunchRequest, Listener, Status, StepResult
from teal_dagster.secrets import mask


class Progress:
    def __init__(self, specs: Specs, request: LaunchRequest, listener: Listener) -> None:
        self.listener = listener
        names = specs.names
        self.checks = {specs.check_key(check): StepResult(check) for check in request.checks}
        models = {names.model_step(model.name): StepResult(model) for model in request.models}
        #: A step's outcome is its model's, or else its first test's.
        self.steps = {
            names.check_step(check): self.checks[specs.check_key(check)] for check in reversed(request.checks)
        }
        self.steps |= models
        self.unfinished = {id(outcome): outcome for outcome in (*models.values(), *self.checks.values())}
        self.start_times: dict[str, float] = {}

    def on_entry(self, entry: dg.EventLogEntry) -> None:
        event = entry.dagster_event
        if event is None:
            # Dagster's own line for a step that it will not run; the skipped outcome says the same.
            chatter = entry.user_message.startswith("Dependencies for step ")
            self.listener.logged(logging.DEBUG if chatter else int(entry.level), mask(entry.user_message))
            return
        self.listener.logged(
            logging.DEBUG, mask(f"{event.event_type_value} {event.step_key or ''} {event.message or ''}")
        )
        data: Any = event.event_specific_data
        if event.step_key in self.steps:
            self._on_step_event(event.event_type, event.step_key, data, entry.timestamp)
        elif event.event_type is Type.RUN_FAILURE and data.error and not data.first_step_failure_event:
            self.listener.logged(logging.ERROR, _explain(data.error))

    def _on_step_event(self, kind: Type, step: str, data: Any, now: float) -> None:
        outcome = self.steps[step]
        if kind in (Type.STEP_START, Type.STEP_RESTARTED):
            self.start_times[step] = now
            self.listener.started(outcome.node)
        elif kind is Type.ASSET_MATERIALIZATION and metadata.SECONDS in data.materialization.metadata:
            # Of a range of partitions, only one has the figures of the build.
            outcome.rows = _value(data.materialization.metadata, metadata.ROWS_WRITTEN)
            outcome.status = "unchanged" if metadata.UNCHANGED in data.materialization.metadata else "ok"
        elif kind is Type.ASSET_CHECK_EVALUATION and data.asset_check_key in self.checks:
            self._on_evaluation(
                self.checks[data.asset_check_key], data, 0.0 if data.blocking else now - self.start_times[step]
            )
        elif kind is Type.STEP_UP_FOR_RETRY:
            self.listener.logged(logging.WARNING, f"{outcome.node.name} will be tried again: {_explain(data.error)}")
        elif kind in (Type.STEP_SUCCESS, Type.STEP_FAILURE) and id(outcome) in self.unfinished:
            succeeded: Status = "unchanged" if outcome.status == "unchanged" else "ok"
            outcome.status = succeeded if kind is Type.STEP_SUCCESS else "failed"
            outcome.message = "" if kind is Type.STEP_SUCCESS else _explain(data.error)
            self._finish(outcome, now - self.start_times.get(step, now))

    def _on_evaluation(self, outcome: StepResult, evaluation: Any, seconds: float) -> None:
        warned = evaluation.severity is dg.AssetCheckSeverity.WARN
        passed: Status = "unchanged" if metadata.UNCHANGED in evaluation.metadata else "ok"
        outcome.status = passed if evaluation.passed else "warned" if warned else "failed"
        outcome.rows = _value(evaluation.metadata, metadata.FAILING_ROWS)
        outcome.message = evaluation.description or ""
        if table := evaluation.metadata.get(metadata.SAMPLE):
            outcome.sample = [dict(record.data) for record in table.records]
        self._finish(outcome, seconds)

    def _finish(self, outcome: StepResult, seconds: float) -> None:
        outcome.seconds = seconds
        if self.unfinished.pop(id(outcome), None):
            self.listener.finished(outcome)

    def close(self) -> None:
        """Report what never ran."""
        for outcome in list(self.unfinished.values()):
            self._finish(outcome, 0.0)


_INTERRUPTED = dg.DagsterExecutionInterruptedError.__name__


def _value(entries: Mapping[str, Any], key: str) -> Any:
    return entries[key].value if key in entries else None


def _explain(error: Any) -> str:
    while error.cause and error.cls_name != dg.Failure.__name__:
        error = error.cause
    if error.cls_name == _INTERRUPTED:
        return "The run was cancelled."
    if error.cls_name == dg.Failure.__name__:
        return str(error.message.partition(": ")[2].strip())
    return mask(error.to_string().strip())
