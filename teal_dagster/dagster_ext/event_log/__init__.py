"""Writes and prunes Dagster's history."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.storage.event_log import SqliteEventLogStorage

from teal_dagster.dagster_ext.event_log.batching import BatchingEventLog
from teal_dagster.dagster_ext.event_log.storage import PooledEventLogStorage

__all__ = ["PooledEventLogStorage", "pooled"]

# The name under which a dagster.yaml, and the runs that it launched, know the class.
PooledEventLogStorage.__module__ = __name__


@contextmanager
def pooled(instance: dg.DagsterInstance) -> Iterator[None]:
    """While the block runs, write an instance's stock event log through a pooled class. What is stored is the same."""
    stock: Any = instance.event_log_storage
    storage: BatchingEventLog
    if type(stock) is SqliteEventLogStorage:
        storage = PooledEventLogStorage(stock._base_dir)
    elif type(stock).__module__.startswith("dagster_postgres."):
        from teal_dagster.dagster_ext.event_log.postgres import PooledPostgresEventLog

        storage = PooledPostgresEventLog(stock)
    else:
        yield
        return
    storage.register_instance(instance)
    instance._event_storage = storage
    try:
        yield
    finally:
        instance._event_storage = stock
        storage.dispose()
