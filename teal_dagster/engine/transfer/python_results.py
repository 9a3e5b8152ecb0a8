"""The results of Python assets. Each is a file, and the model's record in the database says which is the newest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import database_id, home_connection
from teal_dagster.engine.state.record import Record, ResultKind, SavedResult, new_token
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import in_env

if TYPE_CHECKING:
    from teal_dagster.engine.result_store import ResultDraft, ResultFile


class PythonResult:
    def __init__(self, run: Run, model: Model, notify: Notify) -> None:
        self.run, self.project, self.model, self.notify = run, run.project, model, notify
        self.connection = home_connection(run.project, model)
        self.relation = run.project.resolver.relation(model)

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
        with self.open() as file:
            return bool(file and file.is_frame)

    @property
    def exists(self) -> bool:
        with suppress(TealError), self.open() as file:
            return file is not None
        return False

    @contextmanager
    def open(self) -> Iterator[ResultFile | None]:
        """Give the newest result, or None if there never was one."""
        with ExitStack() as stack:
            file = self._find(stack)
            if self.record.result and not file:
                # Another run may have replaced it just now.
                del self.record
                file = self._find(stack)
            if self.record.result and not file:
                raise TealError(
                    f"The newest result of {self.model.name} is not here: it was made in an ephemeral run, on another "
                    f"machine or for other databases, or was deleted. Run {self.model.name} again."
                )
            yield file

    def _find(self, stack: ExitStack) -> ResultFile | None:
        from teal_dagster.engine.result_store import ResultStore

        saved, files = self.record.result, self.run.result_store
        if not saved:
            return None if self.record.materialization == self.model.kind else stack.enter_context(self._of_format_1())
        if any(saved.databases.get(name, here) != here for name, here in self._databases().items()):
            return None
        # A value is a pickle, so the database must not be able to send us to a server of its choice.
        places = [files, *([ResultStore(saved.base)] if saved.base and "://" not in saved.base else [])]
        return next(filter(None, (stack.enter_context(place.open(saved.path)) for place in places)), None)

    @contextmanager
    def _of_format_1(self) -> Iterator[ResultFile | None]:
        with self.run.result_store.open(self.run.result_path(self.model)) as file:
            yield file

    @contextmanager
    def draft(self, value: object) -> Iterator[tuple[ResultDraft, SavedResult]]:
        """Write a file that no record names yet."""
        store, path = self.run.result_store, f"{self._stem(self.model)}.{new_token()}.arrow"
        with self.run.draft_result(path, value) as draft:
            kind: ResultKind = "frame" if draft.is_frame else "none" if value is None else "value"
            base = store.folder if store.is_local else ""
            yield draft, SavedResult(kind=kind, base=base, path=path, digest=draft.digest, databases=self._databases())

    def remove_others(self, current: SavedResult | None) -> bool:
        """Called under the model's lock. Return whether there was a result of format 1."""
        store = self.run.result_store
        for model in filter(None, (self.model, self.model.former)):
            pattern = f"{self._stem(model)}.{'?' * len(new_token())}.arrow"
            store.remove_all(pattern, but=current.path if current else "")
        return self._remove_format_1()

    def _remove_format_1(self) -> bool:
        return not self.relation.env and self.run.result_store.remove(self.run.result_path(self.model))

    def forget(self) -> bool:
        """Return whether there was a result."""
        if not self.record.result:
            return self._remove_format_1()
        with self.run.session(self.connection, self.notify) as session, session.turn(self.relation):
            if before := records.read(session, self.relation):
                records.write(
                    session,
                    self.relation,
                    before.changed(result=None, code_version="", fingerprint=None, ancestry=""),
                    before,
                )
            self.remove_others(None)
        return True

    def _stem(self, model: Model) -> str:
        folder = f"{quote(self.project.name, safe='')}/{database_id(self.project, self.connection)}"
        return f"{in_env(folder, self.relation.env)}/{quote(model.name, safe='')}"

    def _databases(self) -> dict[str, str]:
        others = self.project.connections.keys() - {self.connection}
        return {name: found for name in sorted(others) if (found := database_id(self.project, name, self.connection))}
