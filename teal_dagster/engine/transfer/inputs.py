"""The consumer's side of a transfer: copies of its upstreams in its own session, or their rows for Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.rendering import RenderedSql, copy_reference
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.column_use import ColumnUse, mentions
from teal_dagster.engine.transfer.deliveries import Deliveries
from teal_dagster.engine.transfer.rows import ArrowRows, Rows
from teal_dagster.engine.transfer.since import rows_since
from teal_dagster.engine.transfer.typed_copies import copy_as_declared, is_unsized, typed_columns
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
        only_for_query: Collection[str] = (),
    ) -> dict[str, Relation]:
        """Copy what the SQL names, by Ref or by hand. A Ref in a branch that was not taken costs nothing.

        `history` is the consumer's table, if it adds to rows that are there. The copies in `only_for_query` have no
        other reader, and so get just the columns that the SQL needs.
        """
        return {
            name: self.copy_one(
                sessions,
                name,
                None,
                request(name),
                history,
                self._use(sessions, sql, name) if name in only_for_query else None,
            )
            for name in self._named_in(sql)
        }

    def _named_in(self, sql: RenderedSql) -> list[str]:
        return [name for name, reference in self.references.items() if mentions(sql.text, reference)]

    def _use(self, sessions: Mapping[str, Session], sql: RenderedSql, name: str) -> ColumnUse:
        copy = self.project.resolver.copy_name(self.upstreams[name].producer)
        return ColumnUse(sql.query().text, sessions[self.consumer.connection].backend.dialect, copy)

    def passed_on(
        self, sessions: Mapping[str, Session], sql: RenderedSql, only_for_query: Collection[str]
    ) -> tuple[str, Rows] | None:
        """If the SQL only selects columns of a relation in another database, return its name and those rows."""
        names = self._named_in(sql)
        if len(names) != 1 or (name := names[0]) not in only_for_query:
            return None
        upstream, session = self.upstreams[name], sessions[self._connection_for(name)]
        is_typed = not upstream.producer.is_built and any(one.type for one in upstream.producer.profile.columns)
        if session is sessions[self.consumer.connection] or is_typed or self._in_batches(name):
            return None
        if upstream.is_file or since_column(self.consumer, name):
            return None
        with self.taking(name):
            rows = upstream.stored(session, self.how[name])
        if not (columns := self._use(sessions, sql, name).selected(rows.columns)):
            return None
        self._note_unsized(upstream, columns)
        return name, replace(rows, columns=columns)

    def copy_one(
        self,
        sessions: Mapping[str, Session],
        name: str,
        copy: str | None = None,
        request: BatchRequest | None = None,
        history: Relation | None = None,
        use: ColumnUse | None = None,
    ) -> Relation:
        upstream, session = self.upstreams[name], sessions[self._connection_for(name)]
        with self.taking(name), ExitStack() as stack:
            rows: Rows | ArrowRows | None = None
            if request and self._in_batches(name):
                rows = stack.enter_context(self.deliveries.waiting(upstream, session, request))
            rows = rows or stack.enter_context(upstream.rows(session, self.how[name]))
            target = sessions[self.consumer.connection]
            copy = copy or self.project.resolver.copy_name(upstream.producer)
            if not isinstance(rows, Rows):
                return rows.copy_to(target, copy)
            if column := since_column(self.consumer, name):
                place = next(one.refs[name] for one in self.consumer.templates if name in one.since)
                rows = rows_since(rows, column, target, history, place)
            declared = () if upstream.producer.is_built or session is target else upstream.producer.profile.columns
            typed = typed_columns(declared, rows.columns)
            rows = replace(rows, columns=use.needed(rows.columns)) if use else rows
            if session is not target:
                self._note_unsized(upstream, [one for one in rows.columns if one not in typed])
            return copy_as_declared(rows, {one: typed[one] for one in rows.columns if one in typed}, target, copy)

    def _note_unsized(self, upstream: Upstream, columns: Sequence[Column]) -> None:
        if not upstream.producer.is_built:
            self._unsized += [f"{upstream.relation}.{one.name}" for one in columns if is_unsized(one)]

    @contextmanager
    def taking(self, name: str) -> Iterator[None]:
        try:
            yield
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
