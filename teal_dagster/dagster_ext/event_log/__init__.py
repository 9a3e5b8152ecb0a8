"""Writes and prunes Dagster's history."""

from teal_dagster.dagster_ext.event_log.storage import PooledEventLogStorage, pooled

__all__ = ["PooledEventLogStorage", "pooled"]

# The name under which a dagster.yaml, and the runs that it launched, know the class.
PooledEventLogStorage.__module__ = __name__
