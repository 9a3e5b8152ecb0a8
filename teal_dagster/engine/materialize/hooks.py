"""Runs a model's `before` and `after` hooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from teal_dagster.backends.session import Session
from teal_dagster.engine.rendering import RenderedSql
from teal_dagster.engine.scripts import ends_transaction, run_script
from teal_dagster.errors import TealError
from teal_dagster.loader.hooks import no_hook_rollback
from teal_dagster.project.findings import mistake
from teal_dagster.project.hooks import Hook
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project


class HookRunner:
    def __init__(self, project: Project, session: Session, model: Model, render: Callable[[Hook], RenderedSql]) -> None:
        """Renders all hooks now, so that a mistake in the last shows before the first has run."""
        self.session, self.model = session, model
        self.scripts = [(hook, render(hook)) for hook in model.hooks]
        #: Whether each hook commits by itself.
        self.are_apart = bool(model.hooks) and not model.profile.atomic
        for hook, script in () if self.are_apart else self.scripts:
            if ends_transaction(script):
                why = "This hook ends the model's transaction. Remove its COMMIT or ROLLBACK, or set 'atomic: false'."
                raise mistake(hook.place, why)
            if not session.backend.can_roll_back(script.text):
                raise mistake(hook.place, no_hook_rollback(project.connections[model.connection].type_name, hook))

    def around_rows(self) -> AbstractContextManager[None]:
        """Surrounds the writing of the rows, inside the model's transaction."""
        return self._running() if self.scripts and not self.are_apart else nullcontext()

    def around_transaction(self) -> AbstractContextManager[None]:
        return self._running() if self.are_apart else nullcontext()

    @contextmanager
    def _running(self) -> Iterator[None]:
        statements = [statement for _, script in self.scripts for statement in script.statements()]
        try:
            # Around the rows too, for which a hook may change a setting.
            with self.session.scripting(statements):
                self._run("before")
                yield
                self._run("after")
        except TealError as error:
            error.retryable &= not self.are_apart
            raise

    def _run(self, when: str) -> None:
        for script in (script for hook, script in self.scripts if hook.when == when):
            if self.are_apart:
                # As written, with no transaction of ours, which a statement such as VACUUM would refuse.
                for statement in script.statements():
                    with script.locating(statement):
                        self.session.perform(statement.text)
            else:
                run_script(self.session, script, framed=False, result_is_read=False)
