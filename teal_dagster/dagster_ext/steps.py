"""What the step of a model or of a test yields."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.engine.checks.runner import run_checks
from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.metadata.relative_paths import may_open_paths
from teal_dagster.engine.results import CheckResult
from teal_dagster.engine.run import Run
from teal_dagster.engine.transfer.upstreams import Upstream
from teal_dagster.engine.working_directory import needing_folder
from teal_dagster.project.checks import Check

KeyOf = Callable[[Check], dg.AssetCheckKey]


def model_events(run: Run, request: BuildRequest, context: dg.OpExecutionContext, key_of: KeyOf) -> Iterator[Any]:
    """The IO manager takes the Output and builds it, blocking tests included."""
    yield dg.Output(request)
    result = run.results[request.model.name]
    if result.edit_waits:
        # Dagster has just recorded the new code version, and the steps after this one run only if it does.
        for record in context.instance.fetch_materializations(context.asset_key, limit=2).records[1:]:
            yield record.asset_materialization
    for check, one in result.check_results.items():
        yield dg.AssetCheckResult(**check_fields(check, key_of(check), one))


def check_events(
    run: Run, checks: Sequence[Check], upstreams: Mapping[str, Upstream], context: dg.OpExecutionContext, key_of: KeyOf
) -> Iterator[dg.AssetCheckResult]:
    try:
        with needing_folder(may_open_paths(run.project, checks)):
            check_results = reporting(lambda: run_checks(run, checks, upstreams, context.log.warning))
    except dg.Failure as failure:
        if checks[0].severity == "error":
            raise
        outcome = check_fields(checks[0], key_of(checks[0]), CheckResult(0))
        outcome.update(passed=False, description=failure.description, metadata={})
        yield dg.AssetCheckResult(**outcome)
        return
    for check, check_result in check_results.items():
        yield dg.AssetCheckResult(**check_fields(check, key_of(check), check_result))
    # Dagster fails a run only for a failed step.
    if failed := [
        one.summary(check)
        for check, one in check_results.items()
        if not one.passed and (one.severity or check.severity) == "error"
    ]:
        raise dg.Failure("\n".join(failed), allow_retries=False)


def check_fields(check: Check, key: dg.AssetCheckKey, check_result: CheckResult) -> dict[str, Any]:
    return {
        "asset_key": key.asset_key,
        "check_name": key.name,
        "passed": check_result.passed,
        "severity": dg.AssetCheckSeverity((check_result.severity or check.severity).upper()),
        "description": None if check_result.passed else check_result.summary(check),
        "metadata": metadata.of_check_result(check_result),
    }
