"""A lock on a server that has none: each writer announces itself in a table, and goes on only if it is alone."""

from __future__ import annotations

import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from clickhouse_connect.driver.exceptions import ClickHouseError

from teal_dagster.backends.clickhouse.link import Link
from teal_dagster.errors import TealError

#: A killed writer holds others up for this long.
SECONDS = 30
_TABLE = "_teal.leases"


class Lease:
    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name, self.owner = link, link.backend.literal(name), uuid.uuid4().hex
        self.renewed = 0.0
        self.lapsed = False

    def _until(self, seconds: int) -> str:
        return f"INSERT INTO {_TABLE} SELECT {self.name}, '{self.owner}', now64(6), now() + {seconds}"

    @contextmanager
    def held(self, notify: Callable[[], None]) -> Iterator[None]:
        self.link.execute("CREATE DATABASE IF NOT EXISTS _teal")
        self.link.execute(
            f"CREATE TABLE IF NOT EXISTS {_TABLE} (name String, owner String, said DateTime64(6), until DateTime) "
            "ENGINE = MergeTree ORDER BY name TTL until + INTERVAL 1 HOUR"
        )
        self._acquire(notify)
        done = threading.Event()
        renewing = threading.Thread(target=self._renew, args=(done,), daemon=True)
        renewing.start()
        try:
            yield
        finally:
            done.set()
            renewing.join()
            with suppress(TealError):
                self.link.execute(self._until(-1))

    def _acquire(self, notify: Callable[[], None]) -> None:
        others = (
            f"SELECT owner FROM {_TABLE} WHERE name = {self.name} AND owner != '{self.owner}' "
            "GROUP BY owner HAVING argMax(until, said) > now()"
        )
        told = False
        while True:
            if not self.link.rows(others):
                self.renewed = time.monotonic()
                self.link.execute(self._until(SECONDS))
                # Of two that announce at once, at least the later sees the other.
                if not self.link.rows(others):
                    return
                self.link.execute(self._until(-1))
            if not told:
                notify()
                told = True
            self.link.backend.cancelled.wait(random.uniform(0.05, 0.5))
            self.link.backend.raise_if_cancelled()

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(SECONDS / 6):
            began = time.monotonic()
            with suppress(TealError, ClickHouseError), closing(self.link.new_client()) as client:
                client.command(self._until(SECONDS))
                self.lapsed |= time.monotonic() - self.renewed > SECONDS - 1
                self.renewed = began

    def require_held(self) -> None:
        if self.lapsed or time.monotonic() - self.renewed > SECONDS / 2:
            raise TealError("The lock on the model could not be renewed, so another run may have written. Run again.")
