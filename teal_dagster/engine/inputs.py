"""The consumer's side of a transfer: copies of its upstreams, in its own session."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.engine.rendering import Script, copy_reference
from teal_dagster.engine.run import Run
from teal_dagster.engine.sources import Claim, Source
from teal_dagster.errors import Cancelled, TealError
from teal_dagster.project.handover import Handover, copy_name, handovers
from teal_dagster.project.model import Check, Model


class Inputs:
    def __init__(self, run: Run, consumer: Model | Check, sources: Mapping[str, Source]) -> None:
        self.project, self.consumer = run.project, consumer
        self.how = handovers(run.project, consumer)
        self.sources = {name: sources[name] for name in self.how if self._is_copied(sources[name])}

    def _is_local(self, source: Source) -> bool:
        return self.project.same_database(source.producer.connection, self.consumer.connection)

    def _is_copied(self, source: Source) -> bool:
        return source.producer.kind != "raw" or source.is_kept_frame or not self._is_local(source)

    @property
    def connections(self) -> list[str]:
        """The consumer's own serves for all in its database, so that a pool of one is enough."""
        remote = (source for source in self.sources.values() if not source.is_kept_frame and not self._is_local(source))
        return [self.consumer.connection, *(source.producer.connection for source in remote)]

    def copy(
        self, sessions: Mapping[str, Session], script: Script, claim: Callable[[str], Claim | None] = lambda _: None
    ) -> dict[str, Relation]:
        """Copy what the script names, by Ref or by hand. A Ref in a branch that was not taken costs nothing."""
        target, copies = sessions[self.consumer.connection], {}
        for name, source in self.sources.items():
            reference = copy_reference(self.project, self.consumer, source.producer)
            if re.search(rf"(?<!\w){re.escape(reference)}(?!\w)", script.sql, re.IGNORECASE):
                own = claim(name) if self.how[name] is Handover.NEW_ROWS else None
                try:
                    copies[name] = source.copy_to(sessions, target, copy_name(source.producer), self.how[name], own)
                except Cancelled:
                    raise
                except TealError as error:
                    raise TealError(f"Cannot take the rows of {name}. {error}") from None
        return copies
