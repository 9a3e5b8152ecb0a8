"""The one way by which a step's error reaches the user."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from teal_dagster.engine.results import Blocked
from teal_dagster.errors import Cancelled, ProjectError, PythonAssetError, TealError
from teal_dagster.secrets import mask


@contextmanager
def errors_in(file: str) -> Iterator[None]:
    """Make an error from the block name a file, and mask the secrets in it."""
    try:
        yield
    except (Blocked, Cancelled, PythonAssetError):
        raise
    except TealError as error:
        located = TealError(mask(str(error) if isinstance(error, ProjectError) else f"{file}: {error}"))
        located.retryable = error.retryable
        raise located from None
