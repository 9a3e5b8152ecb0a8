"""Hands our errors to Dagster."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import dagster as dg

from teal_dagster.errors import Cancelled, PythonAssetError, TealError
from teal_dagster.secrets import mask

T = TypeVar("T")


def reporting(work: Callable[[], T]) -> T:
    """Call `work`, and turn a TealError into a Failure with just its text."""
    try:
        return work()
    except Cancelled:
        failure: BaseException = dg.DagsterExecutionInterruptedError()
    except TealError as error:
        failure = dg.Failure(mask(str(error)), allow_retries=error.retryable)
        original = error.original if isinstance(error, PythonAssetError) else None
        if isinstance(original, dg.RetryRequested):
            failure = dg.RetryRequested(original.max_retries, original.seconds_to_wait)
        elif isinstance(original, dg.Failure):
            failure = dg.Failure(str(error), allow_retries=original.allow_retries)
    # Raised out here to have no context: Dagster stores the chain, whose links are not masked.
    raise failure
