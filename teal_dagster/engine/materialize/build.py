"""Builds a model of any kind."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.materialize.base import BuildRequest, Materializer
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.run import Run
from teal_dagster.project.model import Model


def build(run: Run, request: BuildRequest, log: logging.Logger) -> BuildResult:
    model = request.model
    if model.name in run.task.full_refresh and model.why_not_refreshed:
        log.warning(f"The full refresh leaves the rows of {model.name} as they are: {model.why_not_refreshed}.")
    with errors_in(model.file):
        result, more_wait = _build_once(run, request, log)
        while more_wait:
            last, more_wait = _build_once(run, replace(request, earlier_tries=frozenset()), log)
            written = (result.rows_written or 0) + (last.rows_written or 0)
            result = replace(last, rows_written=written, seconds=result.seconds + last.seconds)
    run.results[model.name] = result
    return result


def _build_once(run: Run, request: BuildRequest, log: logging.Logger) -> tuple[BuildResult, bool]:
    """Also tell whether more batches wait for the model."""
    # By name, so that a run imports only the kinds that it has.
    module = import_module(f"{__package__}.{request.model.materializer}")
    materializer: Materializer[Model] = module.MATERIALIZER(run, request, log)
    with materializer.lock():
        started = time.perf_counter()
        result = replace(materializer.write(), seconds=time.perf_counter() - started)
        with suppress(Exception):
            result = materializer.describe(result)
    materializer.inputs.deliveries.acknowledge()
    return result, materializer.inputs.deliveries.more_wait
