"""The consumer's side of a transfer: copies of its upstreams, in its own session."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.engine.rendering import RenderedSql, copy_reference
from teal_dagster.engine.run import Run
from teal_dagster.engine.transfer.delivery import BatchRequest
from teal_dagster.engine.transfer.upstreams import Upstream
from teal_dagster.errors import Cancelled, TealError
from teal_dagster.project.handover import copy_name, handovers
from teal_dagster.project.model import Check, Model


class Inputs:
    def __init__(
        self, run: Run, consumer: Model | Check, sources: Mapping[str, Upstream], without: str | None = None
    ) -> None:
        self.project, self.consumer = run.project, consumer
        self.how = handovers(run.project, consumer)
        # A blocking test that runs alone reads its own model, which is no input of that model's step.
        found = {
            name: sources.get(name) or Upstream(run, run.project.models[name]) for name in self.how if name != without
        }
        self.sources = {name: source for name, source in found.items() if self._is_copied(source)}

    @property
    def references(self) -> dict[str, str]:
        return {name: copy_reference(self.project, self.consumer, one.producer) for name, one in self.sources.items()}

    def _is_local(self, source: Upstream) -> bool:
        return self.project.same_database(source.producer.connection, self.consumer.connection)

    def _is_copied(self, source: Upstream) -> bool:
        return source.producer.in_database or source.is_stored_frame or not self._is_local(source)

    @property
    def connections(self) -> list[str]:
        """The consumer's own serves for all in its database, so that a pool of one is enough."""
        return [self.consumer.connection, *map(self._connection_for, self.sources)]

    def _connection_for(self, name: str) -> str:
        own, theirs = self.consumer.connection, self.sources[name].connection(self.how[name])
        return theirs if theirs and not self.project.same_database(theirs, own) else own

    def copy(
        self,
        sessions: Mapping[str, Session],
        script: RenderedSql,
        claim: Callable[[str], BatchRequest | None] = lambda _: None,
    ) -> dict[str, Relation]:
        """Copy what the script names, by Ref or by hand. A Ref in a branch that was not taken costs nothing."""
        return {
            name: self.copy_one(sessions, name, claim=claim(name))
            for name, reference in self.references.items()
            if re.search(rf"(?<!\w){re.escape(reference)}(?!\w)", script.sql, re.IGNORECASE)
        }

    def copy_one(
        self, sessions: Mapping[str, Session], name: str, copy: str | None = None, claim: BatchRequest | None = None
    ) -> Relation:
        source, target = self.sources[name], sessions[self.consumer.connection]
        own = sessions[self._connection_for(name)]
        try:
            return source.copy_to(own, target, copy or copy_name(source.producer), self.how[name], claim)
        except Cancelled:
            raise
        except TealError as error:
            raise TealError(f"Cannot take the rows of {name}. {error}") from None
