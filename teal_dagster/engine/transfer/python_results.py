"""The results of Python assets. Each is a file, and the model's record in the database says which is the newest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import database_id, home_connection
from teal_dagster.engine.state.record import Record, ResultKind, SavedResult, new_token
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model

if TYPE_CHECKING:
    from teal_dagster.engine.result_store import ResultFile, ResultStore


class PythonResult:
    def __init__(self, run: Run, model: Model, notify: Notify) -> None:
        self.run, self.project, self.model, self.notify = run, run.project, model, notify
        self.connection = home_connection(run.project, model)
        self.relation = relation_of(run.project, model)

    @cached_property
    def record(self) -> Record:
        if not self.run.backend(self.connection).exists():
            return Record()
        with self.run.session(self.connection, self.notify) as session:
            return records.peek(session, self.relation)

    @property
    def is_frame(self) -> bool:
        if self.record.result:
            return self.record.result.kind == "frame"
        with self.open() as kept:
            return bool(kept and kept.is_frame)

    @contextmanager
    def open(self) -> Iterator[ResultFile | None]:
        """Give the newest result, or None if there never was one."""
        with ExitStack() as stack:
            kept = self._find(stack)
            if self.record.result and not kept:
                # Another run may have replaced it just now.
                del self.record
                kept = self._find(stack)
            if self.record.result and not kept:
                raise TealError(
                    f"The newest result of {self.model.name} is not here: it was made with --ephemeral, on another "
                    f"machine or for other databases, or was deleted. Run {self.model.name} again."
                )
            yield kept

    def _find(self, stack: ExitStack) -> ResultFile | None:
        from teal_dagster.engine.result_store import ResultStore

        saved, files = self.record.result, self.run.kept
        if not saved:
            return None if self.record.materialization == "raw" else stack.enter_context(self._of_format_1())
        if any(saved.databases.get(name, here) != here for name, here in self._databases().items()):
            return None
        # A value is a pickle, so the database must not be able to send us to a server of its choice.
        places = [files, *([ResultStore(saved.base)] if saved.base and "://" not in saved.base else [])]
        return next(filter(None, (stack.enter_context(place.open(saved.path)) for place in places)), None)

    @contextmanager
    def _of_format_1(self) -> Iterator[ResultFile | None]:
        with self.run.kept.open(self.run.result_path(self.model)) as kept:
            yield kept

    def save(self, value: object, enforce: Callable[[ResultFile], None]) -> tuple[SavedResult, int | None]:
        """Write a file that no record names yet. Also return a frame's row count."""
        files = self.run.kept
        path = f"{self._stem()}.{new_token()}.arrow"
        rows = self.run.keep(path, self.model, value, enforce)
        kind: ResultKind = "frame" if rows is not None else "none" if value is None else "value"
        base = files.folder if files.is_local else ""
        return SavedResult(kind=kind, base=base, path=path, databases=self._databases()), rows

    def remove_replaced(self, before: Record | None, current: SavedResult | None) -> bool:
        """Return whether there was an earlier result."""
        files: ResultStore = self.run.kept
        files.remove_old(f"{self._stem()}.*.arrow", but=current.path if current else "")
        if before and before.result:
            # A copy of a database names the original's file, which lies in another folder.
            if before.result.path.startswith(self._stem()):
                files.remove(before.result.path)
            return True
        return files.remove(self.run.result_path(self.model))

    def forget(self) -> bool:
        """Return whether there was a result."""
        before = None
        if self.record.result:
            with self.run.session(self.connection, self.notify) as session, session.turn(self.relation):
                if before := records.read(session, self.relation):
                    records.write(session, self.relation, before.changed(result=None, code_version=""), before)
        return self.remove_replaced(before, None)

    def _stem(self) -> str:
        folder = f"{quote(self.project.name, safe='')}/{database_id(self.project, self.connection)}"
        return f"{folder}/{quote(self.model.name, safe='')}"

    def _databases(self) -> dict[str, str]:
        others = self.project.connections.keys() - {self.connection}
        return {name: found for name in sorted(others) if (found := database_id(self.project, name, self.connection))}
