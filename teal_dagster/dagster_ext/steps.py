"""What the step of a model or of a test yields."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.engine.checks import run_checks
from teal_dagster.engine.outcomes import Order, Verdict
from teal_dagster.engine.run import Run
from teal_dagster.engine.sources import Source
from teal_dagster.project.model import Check

KeyOf = Callable[[Check], dg.AssetCheckKey]


def model_events(order: Order, context: dg.OpExecutionContext, key_of: KeyOf) -> Iterator[Any]:
    """The IO manager takes the Output, builds, and leaves the blocking tests' verdicts in the order."""

    def record_refusal(verdicts: Mapping[Check, Verdict]) -> list[dg.DagsterEvent]:
        # A step that fails in its IO manager never gets to yield its results.
        for check, verdict in verdicts.items():
            evaluation: Any = dg.AssetCheckEvaluation(**_outcome(check, key_of(check), verdict), blocking=True)
            context.log_event(evaluation)
        return list(context.consume_events())

    order.refusal_events = record_refusal
    yield dg.Output(order)
    for check, verdict in order.verdicts.items():
        yield dg.AssetCheckResult(**_outcome(check, key_of(check), verdict))


def check_events(
    run: Run, checks: Sequence[Check], sources: Mapping[str, Source], context: dg.OpExecutionContext, key_of: KeyOf
) -> Iterator[dg.AssetCheckResult]:
    try:
        verdicts = reporting(lambda: run_checks(run, checks, sources, context.log.warning))
    except dg.Failure as failure:
        if checks[0].severity == "error":
            raise
        outcome = _outcome(checks[0], key_of(checks[0]), Verdict(0))
        outcome.update(passed=False, description=failure.description, metadata={})
        yield dg.AssetCheckResult(**outcome)
        return
    for check, verdict in verdicts.items():
        yield dg.AssetCheckResult(**_outcome(check, key_of(check), verdict))
    # Dagster fails a run only for a failed step.
    if failed := [
        one.summary(check) for check, one in verdicts.items() if not one.passed and check.severity == "error"
    ]:
        raise dg.Failure("\n".join(failed), allow_retries=False)


def _outcome(check: Check, key: dg.AssetCheckKey, verdict: Verdict) -> dict[str, Any]:
    return {
        "asset_key": key.asset_key,
        "check_name": key.name,
        "passed": verdict.passed,
        "severity": dg.AssetCheckSeverity(check.severity.upper()),
        "description": None if verdict.passed else verdict.summary(check),
        "metadata": metadata.of_verdict(verdict),
    }
