"""One handle and one lock for each embedded database in a process.

A writer shuts out every other process, so runs wait for a lock file. A run keeps its files open between
steps, but gives up the idle ones whenever it has to wait for another: two runs then cannot wait for each other.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from teal_dagster.backends.base import Backend

_POLL_SECONDS = 0.05


class SharedFile(ABC):
    _all: ClassVar[dict[Path | str, SharedFile]] = {}
    _state = threading.Condition()
    #: How many threads wait for another run's file, run code that may open ours, or need ours to stay locked.
    _wishes: ClassVar[Counter[str]] = Counter()

    def __init__(self, path: Path | str) -> None:
        self.path = path
        self.locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
        #: The connections whose extensions, parameters and init_sql have been applied to the open handle.
        self.set_up_for: set[Backend] = set()
        self._handle: Any = None
        self._opened = ExitStack()
        self._opening = threading.Lock()
        self._keepers: set[Backend] = set()
        self._users: Counter[int] = Counter()
        self._alone: list[int] = []

    @classmethod
    def at(cls, path: Path | str) -> SharedFile:
        with cls._state:
            return cls._all.setdefault(path, cls(path))

    @classmethod
    def lending(cls) -> AbstractContextManager[None]:
        """While the block runs, close each file as soon as it is idle, so that another process can open it."""
        return cls._wishing("lend")

    @classmethod
    def not_lending(cls) -> AbstractContextManager[None]:
        return cls._wishing("keep")

    @classmethod
    @contextmanager
    def _wishing(cls, wish: str) -> Iterator[None]:
        def count(change: int) -> None:
            with cls._state:
                cls._wishes[wish] += change
                for file in cls._all.values():
                    file._close_if_idle()

        count(1)
        try:
            yield
        finally:
            count(-1)

    @contextmanager
    def use(self, backend: Backend, notify: Callable[[str], None], *, alone: bool) -> Iterator[Any]:
        with self._admitted(backend, alone):
            with self._opening, backend.opening():
                if self._handle is None:
                    self._handle = self._open(backend, notify)
            yield self._handle

    def let_go(self, backend: Backend) -> None:
        with self._state:
            self._keepers.discard(backend)
            self.set_up_for.discard(backend)
            self._close_if_idle()

    @contextmanager
    def _admitted(self, backend: Backend, alone: bool) -> Iterator[None]:
        me = threading.get_ident()

        def may_enter() -> bool:
            if alone:
                return self._alone[0] == me and self._users.keys() <= {me}
            return not self._alone or not backend.may_wait

        entered = False
        try:
            with self._state:
                self._alone += [me] if alone else []
                while not self._state.wait_for(may_enter, _POLL_SECONDS):
                    backend.raise_if_cancelled()
                self._users[me] += 1
                entered = True
                self._keepers.add(backend)
            yield
        finally:
            with self._state:
                self._users -= Counter({me: int(entered)})
                if alone:
                    self._alone.remove(me)
                self._state.notify_all()
                self._close_if_idle()

    def _close_if_idle(self) -> None:
        wishes = self._wishes
        wanted_elsewhere = (wishes["wait"] or (wishes["lend"] and not wishes["keep"])) and isinstance(self.path, Path)
        if self._handle is not None and not self._users and (wanted_elsewhere or not self._keepers):
            self._handle = None
            self.set_up_for.clear()
            self._opened.close()

    def _open(self, backend: Backend, notify: Callable[[str], None]) -> Any:
        with ExitStack() as stack:
            if isinstance(self.path, Path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                lock = FileLock(f"{self.path}.lock", thread_local=False)
                self._acquire(lock, backend, notify)
                stack.callback(lock.release)
            handle = stack.enter_context(self.connect(backend, notify))
            self._opened = stack.pop_all()
        return handle

    def _acquire(self, lock: FileLock, backend: Backend, notify: Callable[[str], None]) -> None:
        def taken(timeout: float) -> bool:
            try:
                lock.acquire(timeout=timeout)
            except Timeout:
                return False
            return True

        if taken(0):
            return
        notify(f"Waiting for another run to finish with {self.path}")
        with self._wishing("wait"):
            while not taken(_POLL_SECONDS):
                backend.raise_if_cancelled()

    @abstractmethod
    def connect(self, backend: Backend, notify: Callable[[str], None]) -> AbstractContextManager[Any]:
        """Open the file, whose lock is held."""
