"""What a sensor sees. Each look takes the memory of the last and returns the next, which must be stored whole."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from teal_dagster.backends.statements import is_query, split
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.record import new_token
from teal_dagster.engine.task import Task
from teal_dagster.engine.working_directory import needing_folder
from teal_dagster.errors import TealError
from teal_dagster.project.project import Project
from teal_dagster.project.triggers import Sensor

SETTLE_SECONDS = 2
MAX_QUERY_ROWS = 10_000


@dataclass(frozen=True)
class SensorCursor:
    #: How often it has fired, which tells a state that comes back from its first time.
    fired: int = 0
    #: Digests of what it has fired for.
    known: list[str] = field(default_factory=list)
    #: A digest of the files at the last look.
    seen: str = ""
    #: Keeps run keys apart from those before the cursor was cleared, which Dagster would not launch again.
    nonce: str = field(default_factory=new_token)
    #: The change on which no run has succeeded yet, how many runs were asked for, and the id of the first.
    pending: str = ""
    attempts: int = 0
    first_run: str = ""

    @classmethod
    def parse(cls, text: str | None) -> SensorCursor:
        try:
            return cls(**json.loads(text or "{}"))
        except (ValueError, TypeError):
            raise TealError("The sensor did not write this cursor. Clear it, and the sensor starts anew.") from None

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    @property
    def run_key(self) -> str:
        return f"{self.pending}-{self.attempts}"

    @property
    def is_settling(self) -> bool:
        """Whether files have changed that it has not fired for yet."""
        return self.seen not in ("", _digest(self.known))

    def fire(self, known: list[str]) -> SensorCursor:
        fired = self.fired + 1
        return replace(self, fired=fired, known=known, pending=f"{self.nonce}-{fired}", attempts=1, first_run="")

    def handled(self) -> SensorCursor:
        return replace(self, pending="", attempts=0, first_run="")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def poll(project: Project, sensor: Sensor, memory: SensorCursor, notify: Notify) -> SensorCursor:
    """Look in a thread that can be left behind: a server or a disk that hangs may not answer a cancel either."""
    run, outcome = Run(project, Task("")), Future[SensorCursor]()

    def look() -> None:
        try:
            with run:
                after = (
                    _poll_files(project.root, sensor, memory)
                    if sensor.files
                    else _poll_query(run, sensor, memory, notify)
                )
            outcome.set_result(after)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=look, daemon=True).start()
    if not wait([outcome], sensor.timeout).done:
        threading.Thread(target=run.cancel, daemon=True).start()
        raise TealError(
            f"The sensor '{sensor.name}' got no answer in {sensor.timeout} s. The next tick looks again. "
            "If it needs longer, raise its 'timeout'."
        )
    return outcome.result()


def _poll_files(root: Path, sensor: Sensor, memory: SensorCursor) -> SensorCursor:
    """Fire for new and changed files, once all the matching files have stopped changing."""
    stats = dict(_matches(root, sensor))
    now = sorted(_digest((str(path), stat.st_size, stat.st_mtime_ns)) for path, stat in stats.items())
    known = set(memory.known)
    if known.issuperset(now):
        return replace(memory, known=now, seen=_digest(now))
    fresh = any(0 <= time.time() - stat.st_mtime < SETTLE_SECONDS for stat in stats.values())
    if fresh or memory.seen != _digest(now) or not set(stats).isdisjoint(_open_for_writing()):
        return replace(memory, seen=_digest(now))
    return memory.fire(now)


def _matches(root: Path, sensor: Sensor) -> Iterator[tuple[Path, os.stat_result]]:
    for pattern in sensor.files:
        # Unlike Path.glob, this takes absolute patterns and leaves out hidden files, such as rsync's partial ones.
        for name in glob.glob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
            with suppress(FileNotFoundError):
                if (path := (root / name).resolve()).is_file():
                    yield path, path.stat()


def _open_for_writing() -> Iterator[Path]:
    """Where the system shows it, as Linux does: a writer may pause for longer than a sensor waits."""
    for descriptors in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            for link in descriptors.iterdir():
                with suppress(OSError):
                    if link.lstat().st_mode & 0o200:
                        yield link.readlink()


def _poll_query(run: Run, sensor: Sensor, memory: SensorCursor, notify: Notify) -> SensorCursor:
    """Fire when the query's result differs from the one last fired for."""
    connection = sensor.connection or run.project.connection
    backend = run.backend(connection)
    # Ticks run in the code server, and a run that it starts meanwhile would inherit a changed directory.
    opens_paths = bool(backend.locks_a_file and backend.config.init_sql)
    with needing_folder(opens_paths), run.session(connection, notify) as session:
        session.search_files_in(run.project.root)
        statements = split(sensor.query, session.backend.dialect)
        if len(statements) != 1 or not is_query(statements[0]):
            raise TealError("A sensor's 'query' must be one query.")
        _, rows = session.preview(statements[0].text, MAX_QUERY_ROWS + 1)
    if len(rows) > MAX_QUERY_ROWS:
        raise TealError(f"The query returns over {MAX_QUERY_ROWS:,} rows. Have it return a summary, such as max(id).")
    now = [_digest(sorted(map(repr, rows)))]
    nothing_yet = not memory.known and all(cell is None for row in rows for cell in row)
    memory = replace(memory, seen="")
    return replace(memory, known=now) if now == memory.known or nothing_yet else memory.fire(now)
