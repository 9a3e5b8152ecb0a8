"""Hands our errors to Dagster."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import dagster as dg

from teal_dagster.errors import Cancelled, TealError

T = TypeVar("T")


def reporting(work: Callable[[], T]) -> T:
    """Call `work`, and turn a TealError into a Failure with just its text."""
    try:
        return work()
    except Cancelled:
        failure: BaseException = dg.DagsterExecutionInterruptedError()
    except TealError as error:
        failure = dg.Failure(str(error))
    # Raised out here to have no context: Dagster stores the chain, whose links are not masked.
    raise failure
