"""Keeps sqlglot's warnings about our SQL out of the log: they quote it, and it may hold a secret."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Silence sqlglot on this thread alone, since the process may be a host that uses it too. Also a decorator."""
    logger, me = logging.getLogger("sqlglot"), threading.get_ident()

    def from_elsewhere(_: logging.LogRecord) -> bool:
        return threading.get_ident() != me

    # A new list each time: removing from one that another thread is walking would make it skip a filter.
    with _lock:
        logger.filters = [*logger.filters, from_elsewhere]
    try:
        yield
    finally:
        with _lock:
            logger.filters = [one for one in logger.filters if one is not from_elsewhere]
