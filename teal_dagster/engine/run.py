"""One run's hold on a project's databases."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast
from urllib.parse import quote

from teal_dagster.backends.base import Backend
from teal_dagster.backends.session import Session
from teal_dagster.engine.folders import STATE_FOLDER, home_folder, state_folder
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.task import Task
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import Cancelled, TealError
from teal_dagster.project.model import Model
from teal_dagster.project.paths import expanded
from teal_dagster.project.project import Project
from teal_dagster.secrets import remember_if_secret, remember_names

if TYPE_CHECKING:
    from teal_dagster.engine.result_store import ResultDraft, ResultStore

Notify = Callable[[str], None]


class Part(Protocol):
    def __init__(self, run: Run) -> None: ...

    def close(self) -> None: ...


P = TypeVar("P", bound=Part)


def backend_class(project: Project, connection: str) -> type[Backend]:
    return cast(type[Backend], project.connections[connection].backend)


def remember_template_secrets(project: Project) -> None:
    """Mask the whole project's secrets: a row that one step stored may surface in another step's process."""
    templates = [template for node in project.nodes for template in node.templates]
    for name, default in {read for template in templates for read in template.env_reads.items()}:
        remember_if_secret(name, os.environ.get(name, ""))
        remember_if_secret(name, default)
    for connection in project.connections.values():
        connection.config.remember_secrets()
    remember_names(piece.text for template in templates for piece in template.plain_texts)
    remember_names(model.source for model in project.models.values() if model.language == "yaml")
    remember_names(name for model in project.models.values() for name in (model.name, model.file))


class Run:
    """Opens each connection on first use and keeps it until `close`."""

    def __init__(self, project: Project, task: Task, frames_path: str = "") -> None:
        self.project, self.task, self.frames_path = project, task, frames_path
        #: The connections whose bookkeeping table is known to exist.
        self.prepared: set[str] = set()
        #: Of the models that this process has built.
        self.results: dict[str, BuildResult] = {}
        #: What this run has seen of each database's tables and views, by the database's address, and its schemas.
        self.seen: dict[Hashable, dict[object, Any]] = {}
        self.seen_lock = threading.Lock()
        self._parts: dict[type, Any] = {}
        self._backends: dict[str, Backend] = {}
        self._lock = threading.Lock()
        self._cancelled = False
        remember_template_secrets(project)

    @cached_property
    def result_store(self) -> ResultStore:
        from teal_dagster.engine.result_store import ResultStore

        base = self.frames_path or self.project.config.setting("frames_path")
        if "://" not in base:
            base = str(
                self.project.root / expanded(base) if base else home_folder(self.project.root, create=False) / "frames"
            )
        return ResultStore(base)

    def result_path(self, model: Model) -> str:
        """Where format 1 stored a Python result, or the column types of a pipeline's output."""
        parts = self.project.name, Path(self.project.config_file).stem, f"{model.name}.arrow"
        return "/".join(quote(part, safe="") for part in parts)

    def draft_result(self, path: str, value: object) -> AbstractContextManager[ResultDraft]:
        if self.result_store.folder.startswith(str(self.project.root / STATE_FOLDER)):
            state_folder(self.project.root)
        return self.result_store.draft(path, value)

    def part(self, kind: type[P]) -> P:
        """Return this run's one object of a class. It is closed with the run, before the databases."""
        with self._lock:
            return cast(P, self._parts.get(kind) or self._parts.setdefault(kind, kind(self)))

    def backend(self, name: str) -> Backend:
        with self._lock:
            if self._cancelled:
                raise Cancelled
            if name not in self._backends:
                connection = self.project.connections[name]
                self._backends[name] = backend_class(self.project, name)(connection, self.project.root)
            return self._backends[name]

    @contextmanager
    def sessions(
        self, names: Iterable[str], notify: Notify, *, alone_on: str | None = None, create: bool = True
    ) -> Iterator[dict[str, Session]]:
        """Take all the sessions that a step needs, in the one order that cannot deadlock."""
        backends = sorted(map(self.backend, set(names)), key=lambda backend: backend.lock_order)
        with working_in(self.project.root), ExitStack() as stack:
            if missing := [backend.name for backend in backends if not (create or backend.exists())]:
                raise TealError(
                    f"The database of the connection '{missing[0]}' does not exist yet. Run the project first."
                )
            yield {one.name: stack.enter_context(one.session(notify, alone=one.name == alone_on)) for one in backends}

    @contextmanager
    def session(self, name: str, notify: Notify) -> Iterator[Session]:
        with self.sessions([name], notify) as sessions:
            yield sessions[name]

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
        for backend in self._backends.values():
            backend.cancel()

    def close(self) -> None:
        with ExitStack() as stack:
            try:
                while self._parts:
                    self._parts.popitem()[1].close()
            finally:
                for backend in self._backends.values():
                    stack.callback(backend.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
