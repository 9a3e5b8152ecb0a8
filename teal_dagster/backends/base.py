"""The class that a database implements."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from teal_dagster.backends.database import Database
from teal_dagster.backends.session import Session
from teal_dagster.project.connections import Connection


class _Held(threading.local):
    def __init__(self) -> None:
        self.keys: list[str] = []


_held = _Held()


class Backend(Database, ABC):
    """One connection of one run.

    The class states a database's facts, and an instance hands out sessions. Loading a project imports the class,
    so its module must import the driver only when a session opens.
    """

    def __init__(self, connection: Connection, root: Path) -> None:
        super().__init__(connection, root)
        self._sessions: set[Session] = set()

    @property
    def lock_order(self) -> str:
        """A step takes its sessions in this order, which must be the same in every process."""
        return f"server {self.root} {self.name}"

    def exists(self) -> bool:
        """Return False where opening a session would create the database."""
        return True

    @abstractmethod
    def connect(self, notify: Callable[[str], None], *, alone: bool) -> AbstractContextManager[Session]:
        """Open a session. Its temporary tables and settings must end with it.

        `notify` tells the user what it waits for. `alone` is set for a script, which may touch any table.
        """

    @contextmanager
    def session(self, notify: Callable[[str], None] = lambda _: None, *, alone: bool = False) -> Iterator[Session]:
        with self.connect(notify, alone=alone) as session:
            self._sessions.add(session)
            _held.keys.append(self.lock_order)
            try:
                yield session
            finally:
                _held.keys.remove(self.lock_order)
                self._sessions.discard(session)

    @property
    def may_wait(self) -> bool:
        """Steps take their sessions in order. Python code may not, and then must not wait for this process's steps."""
        return all(other < self.lock_order for other in _held.keys)

    def cancel(self) -> None:
        """Stop the running statements and refuse new ones. Called from another thread."""
        self.cancelled.set()
        for session in list(self._sessions):
            session.interrupt()

    @abstractmethod
    def close(self) -> None:
        """Release what is kept open between sessions."""
