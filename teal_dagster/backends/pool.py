"""A bounded pool of connections to a server."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Generic, Protocol, TypeVar

from teal_dagster.backends.base import Backend
from teal_dagster.backends.server import DEFAULT_POOL_SIZE
from teal_dagster.errors import DatabaseError

_POLL_SECONDS = 0.05


class Reusable(Protocol):
    def set_up(self) -> None:
        """Apply the settings and `init_sql`."""

    def reset(self) -> bool:
        """End all that the session left behind; return whether the connection can be lent again."""

    def close(self) -> None: ...


L = TypeVar("L", bound=Reusable)


class Pool(Generic[L]):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._changed = threading.Condition()
        self._idle: list[L] = []
        self._lent = 0

    @contextmanager
    def lend(self, connect: Callable[[], L]) -> Iterator[L]:
        with self._backend.opening():
            size = self._backend.config.number("pool_max_conns", DEFAULT_POOL_SIZE)
        with self._place(size):
            with self._backend.opening():
                link = self._ready(connect)
            try:
                yield link
            finally:
                if self._lent <= size and link.reset():
                    self._idle.append(link)
                else:
                    link.close()

    @contextmanager
    def _place(self, size: int) -> Iterator[None]:
        with self._changed:
            while self._backend.may_wait and not self._changed.wait_for(lambda: self._lent < size, _POLL_SECONDS):
                self._backend.raise_if_cancelled()
            self._lent += 1
        try:
            yield
        finally:
            with self._changed:
                self._lent -= 1
                self._changed.notify()

    def _ready(self, connect: Callable[[], L]) -> L:
        # An idle connection may be from before the server restarted.
        with suppress(IndexError, DatabaseError):
            return self._set_up(self._idle.pop())
        return self._set_up(connect())

    @staticmethod
    def _set_up(link: L) -> L:
        with ExitStack() as stack:
            stack.callback(link.close)
            link.set_up()
            stack.pop_all()
        return link

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
