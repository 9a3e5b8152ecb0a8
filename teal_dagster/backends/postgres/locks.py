"""Waits for locks in short tries, because new readers queue behind a request for an exclusive lock."""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import TypeVar

from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.link import Link, LockTimeout
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.resolver import Relation

T = TypeVar("T")
# The server finds a deadlock, or cancels an autovacuum, only once a wait has lasted deadlock_timeout, by default 1 s.
_TRY_MILLISECONDS = (300, 300, 1050)
_PAUSE_SECONDS = 0.7
_POLL_SECONDS = 0.05
_REPORT_SECONDS = 30
_SETTINGS = """
    SELECT pg_backend_pid(), current_setting('lock_timeout'), min(nullif(setting::int, 0))
    FROM pg_settings WHERE name IN ('lock_timeout', 'statement_timeout')"""
# Not the query's text, which may hold a secret. The server shows the transaction's start only to some roles.
_BLOCKERS = """
    SELECT CASE pid WHEN 0 THEN 'a prepared transaction' ELSE format('process %s (%s)', pid, concat_ws(', ',
        coalesce('user ' || usename, 'the server'), 'application ' || nullif(application_name, ''),
        'transaction open for ' || date_trunc('second', now() - xact_start))) END
    FROM unnest(pg_blocking_pids({pid})) AS pid LEFT JOIN pg_stat_activity USING (pid) ORDER BY xact_start"""


def retry_on_lock(session: PostgresBaseSession, subject: Relation | str, change: Callable[[], T]) -> T:
    """Make a change that locks readers out, letting them through while it waits. It may be called many times."""
    if session.retrying:
        return change()
    session.retrying = True
    try:
        return _retry(session, str(subject), change)
    finally:
        session.retrying = False


def _retry(session: PostgresBaseSession, subject: str, change: Callable[[], T]) -> T:
    """Try a change until it gets all its locks. Between tries it holds none of them."""
    ((pid, usual_timeout, limit_milliseconds),) = session.rows(_SETTINGS)
    give_up_at = time.monotonic() + (limit_milliseconds or math.inf) / 1000
    report_at, timeouts = math.inf, itertools.cycle(_TRY_MILLISECONDS)
    blockers: list[str] = []
    while True:
        reporting = time.monotonic() >= report_at
        try:
            with _noting_blockers(session, pid, blockers) if reporting else nullcontext(), session.attempt():
                session.execute(f"SET LOCAL lock_timeout = {next(timeouts)}")
                result = change()
                session.execute(f"SET LOCAL lock_timeout = {session.literal(usual_timeout)}")
                return result
        except LockTimeout as error:
            waiting = f"a lock to change {subject}, held by {', '.join(blockers) or 'another session'}"
            if time.monotonic() >= give_up_at:
                why = f"The session's lock_timeout or statement_timeout ran out while waiting for {waiting}."
                raise DatabaseError(why, error.statement) from None
            if reporting:
                session.notify(f"Waiting for {waiting}")
                report_at = time.monotonic() + _REPORT_SECONDS
            elif report_at == math.inf:
                report_at = 0
        session.backend.cancelled.wait(_PAUSE_SECONDS)


@contextmanager
def _noting_blockers(session: PostgresBaseSession, pid: int, blockers: list[str]) -> Iterator[None]:
    """The server tells who blocks a session only while it waits, so a second connection has to ask."""
    ended = threading.Event()

    def watch(link: Link) -> None:
        with suppress(TealError), closing(link):
            while not ended.wait(_POLL_SECONDS) and not blockers:
                blockers.extend(name for (name,) in link.rows(_BLOCKERS.format(pid=pid)))

    blockers.clear()
    with ThreadPoolExecutor(1) as watcher:
        # With no connection to spare, the wait goes on without names.
        with suppress(TealError):
            watcher.submit(watch, Link(session.link.backend))
        try:
            yield
        finally:
            ended.set()
