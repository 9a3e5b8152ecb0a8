"""Spares Python's garbage collector fruitless searches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Definitions and events are many small objects that all stay. At Python's default, searching them takes a quarter of
# the time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def fewer_collections() -> Iterator[None]:
    usual = gc.get_threshold()
    if not 0 < usual[0] < _ALLOCATIONS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
