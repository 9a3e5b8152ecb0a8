"""The consumer's side of a transfer: copies of its upstreams in its own session, or their rows for Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from teal_dagster.backends.session import Session
from teal_dagster.engine.rendering import RenderedSql, copy_reference
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.deliveries import Deliveries
from teal_dagster.engine.transfer.rows import ArrowRows, Rows
from teal_dagster.engine.transfer.since import rows_since
from teal_dagster.engine.transfer.typed_copies import copy_as_declared, is_unsized
from teal_dagster.engine.transfer.upstreams import Upstream, upstream_of
from teal_dagster.errors import Cancelled, DatabaseError, ProjectError, TealError
from teal_dagster.project.checks import Check
from teal_dagster.project.findings import mistake
from teal_dagster.project.handover import Handover, handovers, since_column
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
        #: Of the copied sources, the numbers whose scale was taken from their values.
        self._unsized: list[str] = []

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
        self,
        sessions: Mapping[str, Session],
        sql: RenderedSql,
        request: Callable[[str], BatchRequest],
        history: Relation | None = None,
    ) -> dict[str, Relation]:
        """Copy what the SQL names, by Ref or by hand. A Ref in a branch that was not taken costs nothing.

        `history` is the consumer's table, if it adds to rows that are there.
        """
        return {
            name: self.copy_one(sessions, name, request=request(name), history=history)
            for name, reference in self.references.items()
            if re.search(rf"(?<!\w){re.escape(reference)}(?!\w)", sql.text, re.IGNORECASE)
        }

    def copy_one(
        self,
        sessions: Mapping[str, Session],
        name: str,
        copy: str | None = None,
        request: BatchRequest | None = None,
        history: Relation | None = None,
    ) -> Relation:
        upstream, session = self.upstreams[name], sessions[self._connection_for(name)]
        try:
            with ExitStack() as stack:
                rows: Rows | ArrowRows | None = None
                if request and self._in_batches(name):
                    rows = stack.enter_context(self.deliveries.waiting(upstream, session, request))
                rows = rows or stack.enter_context(upstream.rows(session, self.how[name]))
                target = sessions[self.consumer.connection]
                copy = copy or self.project.resolver.copy_name(upstream.producer)
                if isinstance(rows, Rows) and (column := since_column(self.consumer, name)):
                    place = next(one.refs[name] for one in self.consumer.templates if name in one.since)
                    rows = rows_since(rows, column, target, history, place)
                if upstream.producer.is_built or not isinstance(rows, Rows) or session is target:
                    return rows.copy_to(target, copy)
                declared = upstream.producer.profile.columns
                sized = {column.name.lower() for column in declared if column.type}
                unsized = (one.name for one in rows.columns if is_unsized(one) and one.name.lower() not in sized)
                self._unsized += [f"{upstream.relation}.{one}" for one in unsized]
                return copy_as_declared(rows, declared, target, copy)
        except Cancelled:
            raise
        except TealError as error:
            raise TealError(f"Cannot take the rows of {name}. {error}{self._type_advice(error)}") from None

    @contextmanager
    def explaining_numbers(self) -> Iterator[None]:
        try:
            yield
        except (DatabaseError, ProjectError) as error:
            if advice := self._type_advice(error):
                if isinstance(error, ProjectError):
                    raise mistake(error.problems[0].place, error.problems[0].message + advice) from None
                raise TealError(f"{error}{advice}") from None
            raise

    def _type_advice(self, error: TealError) -> str:
        if not (self._unsized and re.search("decimal|numeric|digits|scale|overflow", str(error), re.IGNORECASE)):
            return ""
        return (
            f"\nThe digits of {', '.join(self._unsized)} depend on its values. Fix them with 'type' in the source's "
            "'columns' in profile.yaml, such as type: \"decimal(18, 4)\"."
        )

    def to_python(self, name: str, request: BatchRequest) -> Any:
        upstream, how = self.upstreams[name], self.how[name]
        if how is not Handover.NEW_ROWS:
            return upstream.to_python(how)
        with self.run.session(home_connection(self.project, upstream.producer), self.notify) as session:
            with self.deliveries.waiting(upstream, session, request) as rows:
                if rows or upstream.producer.in_database:
                    return (rows or upstream.stored(session, how)).to_arrow()
                return upstream.to_python(how)
