"""The consumer's side of a transfer: copies of its upstreams in its own session, or their rows for Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from teal_dagster.backends.session import Session
from teal_dagster.engine.rendering import RenderedSql, copy_reference
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.deliveries import Deliveries
from teal_dagster.engine.transfer.rows import ArrowRows, Rows
from teal_dagster.engine.transfer.upstreams import Upstream, upstream_of
from teal_dagster.errors import Cancelled, TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.handover import Handover, handovers
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import Relation


class Inputs:
    def __init__(
        self,
        run: Run,
        consumer: Model | Check,
        loaded: Mapping[str, Upstream],
        notify: Notify = lambda _: None,
        without: str | None = None,
    ) -> None:
        """`loaded` is what the IO managers gave. A test that runs alone also reads its own model, which is no input."""
        self.run, self.project, self.consumer, self.notify = run, run.project, consumer, notify
        self.how = {name: how for name, how in handovers(run.project, consumer).items() if name != without}
        self.upstreams = {
            name: loaded.get(name) or upstream_of(run, run.project.models[name], notify) for name in self.how
        }
        self.deliveries = Deliveries(run, self.how, notify)

    @cached_property
    def copied(self) -> list[str]:
        """All but a relation that a Python asset wrote itself in the consumer's database."""
        return [
            name
            for name, one in self.upstreams.items()
            if one.producer.in_database or one.is_file or self._connection_for(name) != self.consumer.connection
        ]

    @property
    def references(self) -> dict[str, str]:
        return {name: copy_reference(self.project, self.consumer, self.project.models[name]) for name in self.copied}

    @property
    def connections(self) -> list[str]:
        return [self.consumer.connection, *map(self._connection_for, self.copied)]

    def _in_batches(self, name: str) -> bool:
        upstream = self.upstreams[name]
        return self.how[name] is Handover.NEW_ROWS and (upstream.producer.in_database or upstream.is_file)

    def _connection_for(self, name: str) -> str:
        """The consumer's own serves for all in its database, so that a pool of one is enough."""
        upstream, own = self.upstreams[name], self.consumer.connection
        if self._in_batches(name):
            theirs = home_connection(self.project, upstream.producer)
        else:
            theirs = own if upstream.is_file else upstream.producer.connection
        return own if self.project.same_database(theirs, own) else theirs

    def copy(
        self, sessions: Mapping[str, Session], sql: RenderedSql, request: Callable[[str], BatchRequest]
    ) -> dict[str, Relation]:
        """Copy what the SQL names, by Ref or by hand. A Ref in a branch that was not taken costs nothing."""
        return {
            name: self.copy_one(sessions, name, request=request(name))
            for name, reference in self.references.items()
            if re.search(rf"(?<!\w){re.escape(reference)}(?!\w)", sql.text, re.IGNORECASE)
        }

    def copy_one(
        self, sessions: Mapping[str, Session], name: str, copy: str | None = None, request: BatchRequest | None = None
    ) -> Relation:
        upstream, session = self.upstreams[name], sessions[self._connection_for(name)]
        try:
            with ExitStack() as stack:
                rows: Rows | ArrowRows | None = None
                if request and self._in_batches(name):
                    rows = stack.enter_context(self.deliveries.waiting(upstream, session, request))
                rows = rows or stack.enter_context(upstream.rows(session, self.how[name]))
                target = sessions[self.consumer.connection]
                return rows.copy_to(target, copy or self.project.resolver.copy_name(upstream.producer))
        except Cancelled:
            raise
        except TealError as error:
            raise TealError(f"Cannot take the rows of {name}. {error}") from None

    def to_python(self, name: str, request: BatchRequest) -> Any:
        upstream, how = self.upstreams[name], self.how[name]
        if how is not Handover.NEW_ROWS:
            return upstream.to_python(how)
        with self.run.session(home_connection(self.project, upstream.producer), self.notify) as session:
            with self.deliveries.waiting(upstream, session, request) as rows:
                if rows or upstream.producer.in_database:
                    return (rows or upstream.stored(session, how)).to_arrow()
                return upstream.to_python(how)
