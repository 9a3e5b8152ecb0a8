"""Builds a model of any kind."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from teal_dagster.engine.changes.passes import Passes
from teal_dagster.engine.checks.runner import require_passed, run_checks
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.materialize.base import BuildRequest, Materializer
from teal_dagster.engine.metadata.relative_paths import may_open_paths
from teal_dagster.engine.renames import finish_renames
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Run
from teal_dagster.engine.working_directory import needing_folder
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model


def build(run: Run, request: BuildRequest, log: logging.Logger) -> BuildResult:
    model = request.model
    if run.project.env and not (run.project.may_build(model) and run.project.resolver.env_of(model)):
        raise TealError(f"{model.name} is not built in the environment '{run.project.env}'.")
    if model.name in run.task.full_refresh and model.why_not_refreshed and not run.project.env:
        log.warning(f"The full refresh leaves the rows of {model.name} as they are: {model.why_not_refreshed}.")
    with errors_in(model.file), needing_folder(may_open_paths(run.project, [model, *request.blocking_checks])):
        # Also of what it reads, whose own step may come later, or not at all.
        finish_renames(run, [model.name, *model.upstreams], log.warning)
        result, more_wait = _build_once(run, request, log)
        while more_wait:
            last, more_wait = _build_once(run, replace(request, earlier_tries=frozenset()), log)
            written = (result.rows_written or 0) + (last.rows_written or 0)
            result = replace(last, rows_written=written, seconds=result.seconds + last.seconds)
    if not result.unchanged:
        # Also of the tests that this run left out.
        Passes.of(run).forget_blocked(run.project.checks_on[model.name])
    run.results[model.name] = result
    return result


def materializer_class(model: Model) -> type[Materializer[Model]]:
    # By name, so that a run imports only the kinds that it has.
    module = vars(import_module(f"{__package__}.{model.materializer}"))
    found: type[Materializer[Model]] = (model.is_incremental and module.get("INCREMENTAL")) or module["MATERIALIZER"]
    return found


def _build_once(run: Run, request: BuildRequest, log: logging.Logger) -> tuple[BuildResult, bool]:
    """Also tell whether more batches wait for the model."""
    model, materializer = request.model, materializer_class(request.model)(run, request, log)
    may_skip = run.task.only_changed and model.name not in run.project.outdated
    # Code that is not ours may have written to any table.
    if model.profile.asset_deps:
        run.seen.clear()
    try:
        with materializer.lock():
            started = time.perf_counter()
            skipped = may_skip and not materializer.is_refresh and materializer.unchanged()
            if run.project.env and not skipped:
                materializer.enter_environment()
            result = replace(skipped or materializer.write(), seconds=time.perf_counter() - started)
            with suppress(Exception):
                if materializer.subjects:
                    Passes.of(run).note_all(materializer.subjects, result.check_results, materializer.effort)
                result = materializer.describe(result)
    finally:
        if model.may_write_anywhere:
            run.seen.clear()
    materializer.inputs.deliveries.acknowledge()
    if skipped and request.blocking_checks:
        check_results = run_checks(run, request.blocking_checks, request.upstreams, log.warning)
        result = replace(result, check_results=require_passed(check_results))
    return result, materializer.inputs.deliveries.more_wait
