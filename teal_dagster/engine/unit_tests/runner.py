"""Runs one unit test."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC
from functools import cached_property
from typing import cast
from zoneinfo import ZoneInfo

from sqlglot import TokenError

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.materialize.incremental import strategy_for
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append
from teal_dagster.engine.materialize.tombstones import Tombstones
from teal_dagster.engine.partitions import uses_project_zone
from teal_dagster.engine.rendering import RenderedSql, render
from teal_dagster.engine.schema_changes import Batch
from teal_dagster.engine.task import Task
from teal_dagster.engine.unit_tests.clock import with_clock
from teal_dagster.engine.unit_tests.compare import Difference, compare, fetch
from teal_dagster.engine.unit_tests.given import Given, Shape
from teal_dagster.engine.unit_tests.query import MARK, Query
from teal_dagster.engine.unit_tests.rows import Table, in_zone, is_query, written_table
from teal_dagster.engine.unit_tests.scratch import Databases, scratch_on
from teal_dagster.engine.unit_tests.used_columns import used_columns
from teal_dagster.errors import DatabaseError, Place, ProjectError, TealError, UsageError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import VALID_FROM, VALID_TO, Model, SqlModel
from teal_dagster.project.resolver import Relation
from teal_dagster.project.unit_tests import THIS, Rows, UnitTest
from teal_dagster.project.variables import overrides
from teal_dagster.templates.functions import SOURCE_PREFIX

#: Gives what is known of a model's columns, for that session's database.
Shapes = Callable[[Model, Session], Shape]


class ModelFailed(TealError):
    """The test is in order, and the model failed on its rows."""


class _NoTombstones(Tombstones):
    """A test starts with no deletes to remember, and leaves none."""

    def __init__(self) -> None:
        self.log = None

    def add(self, deleted: Batch) -> None:
        return


class UnitTestRun:
    def __init__(self, databases: Databases, shapes: Shapes, test: UnitTest) -> None:
        self.databases, self.shapes, self.test = databases, shapes, test
        self.project = project = databases.run.project
        self.model = cast(SqlModel, project.models[test.model])
        is_local = project.partitions and uses_project_zone(self.model, self.model)
        self.zone = ZoneInfo(project.partitions.timezone if project.partitions and is_local else "UTC")
        self.now = in_zone(test.now, self.zone).astimezone(self.zone) if test.now else None
        #: By the name under which the query reads it.
        self.tables: dict[str, Relation] = {}

    def run(self) -> Difference:
        """Raises ProjectError for a mistake in the test, and ModelFailed if the model gives no rows to compare."""
        self.task = self._task()
        with self.databases.session(self.model.connection, self.zone.key) as session, scratch_on(session) as scratch:
            self.session, self.scratch = session, scratch
            expected = self._expected()
            self.given = {self._input(key): self._given(key, rows) for key, rows in self.test.given.items()}
            query = self._result()
            with self._blaming_the_model():
                columns = session.describe(query)
            place = self.test.at("expect")
            compared = [named_column(name, columns, "expect", place) for name in expected.names] or columns
            rows = [row or (None,) * len(compared) for row in expected.rows]
            with self._blaming_the_model():
                return compare(session, query, compared, Table(expected.names, rows), self.zone)

    def _task(self) -> Task:
        partitions, test = self.project.partitions, self.test
        window = partitions.everything(self.now) if partitions else None
        if partitions and test.partition:
            with _at(test.at("partition")):
                window = partitions.named(test.partition, self.now)
        task = self.databases.run.task
        return replace(
            task, window=window, variables={**task.variables, **overrides(self.project.variables, test.vars)}
        )

    def _input(self, key: str) -> str:
        """Return the one name for the ways of naming an input."""
        if key == THIS:
            return self.model.name
        known = (name for name in (key, SOURCE_PREFIX + key) if name in self.project.models)
        reads = (name for name in (key, SOURCE_PREFIX + key) if name in self.model.reads)
        return next(reads, None) or next(known, None) or self._folded.get(key.lower(), key.lower())

    @cached_property
    def _folded(self) -> dict[str, str]:
        names = (*self.model.upstreams, self.model.name)
        return {name.removeprefix(SOURCE_PREFIX).lower(): name for name in names}

    def _rows(self, rows: Rows, place: Place) -> Table | tuple[str, list[Column]]:
        if not is_query(rows):
            return written_table(rows, place)
        with _at(place):
            query = self._parsed(str(rows).strip().rstrip(";"))
            if query.reads:
                raise UsageError(f"A test's query makes its own rows, and this one reads {query.reads[0].name}.")
            return query.text, self.session.describe(query.text)

    def _expected(self) -> Table:
        rows = self._rows(self.test.expect, self.test.at("expect"))
        with _at(self.test.at("expect")):
            return rows if isinstance(rows, Table) else Table([one.name for one in rows[1]], fetch(self.session, *rows))

    def _given(self, key: str, rows: Rows) -> Given:
        place, model = self.test.at("given", key), self.project.models.get(self._input(key))
        return Given(key, place, self.shapes(model, self.session) if model else Shape(), self._rows(rows, place))

    def _parsed(self, text: str, marked: Sequence[str] = ()) -> Query:
        session, connection = self.session, self.model.connection
        query = Query(with_clock(session, text, self.now) if self.now else text, session.backend.dialect, marked)
        if not self.databases.is_in_memory(connection):
            query.refuse_hidden_reads(self.databases.own_functions(connection))
        return query

    def _render(self, *, has_history: bool) -> tuple[RenderedSql, Query]:
        model, backend, marked = self.model, self.session.backend, [*self.model.reads, self.model.name]
        marks = {name: f"{MARK}{n}.{backend.spell(self.project.models[name].table)}" for n, name in enumerate(marked)}
        with _environment(self.test.env):
            sql = render(
                self.project,
                model,
                self.task,
                references=marks,
                is_incremental=lambda: has_history and model.adds_to_history,
                model_fields=lambda: self._fields() if THIS in self.test.given else "",
            )
        text = sql.query().text
        with _at(self.test.at()):
            return sql, self._parsed(text, marked)

    def _fields(self) -> str:
        own = self.given[self.model.name]
        return ", ".join(map(self.session.backend.spell_stored, [one.name for one in own.shape.columns] or own.names))

    def _store_inputs(self, queries: Sequence[Query]) -> None:
        """Store all but `this`."""
        read = {self._input(one.name): one.name for query in queries for one in query.reads}
        if missing := [THIS if name == self.model.name else read[name] for name in read if name not in self.given]:
            names = [name.removeprefix(SOURCE_PREFIX) for name in missing]
            problem = f"{self.model.name} reads {', '.join(names)}, which the test '{self.test.name}' does not give."
            raise mistake(self.test.at("given"), f"{problem} Add it under 'given', with [] for no rows.")
        for name, given in self.given.items():
            if name not in (*read, *self.model.upstreams, self.model.name):
                raise mistake(given.place, f"{self.model.name} does not read {given.name}. Remove it.")
        self.used: dict[str, dict[str, SqlType]] = {name: {} for name in self.given}
        for query in queries:
            inputs = {one.name: self.given[self._input(one.name)] for one in query.reads}
            has = {k: {n.lower() for n in (*v.names, *(c.name for c in v.shape.columns))} for k, v in inputs.items()}
            unknown = [name for name, given in inputs.items() if not given.shape.is_complete]
            for name, columns in used_columns(query, has, unknown).items():
                self.used[self._input(name)] |= columns
        for name in read.keys() - {self.model.name}:
            self.tables[name] = self.given[name].store(self.scratch, self.used[name], self.zone)

    def _text(self, query: Query) -> str:
        return query.reading({one.name: self.session.sql(self.tables[self._input(one.name)]) for one in query.reads})

    def _result(self) -> str:
        """Return a query for the model's rows after a run."""
        model, session = self.model, self.session
        own = self.given.get(model.name)
        has_history = bool(own and (own.rows.rows if isinstance(own.rows, Table) else fetch(session, *own.rows)))
        self.sql, query = self._render(has_history=has_history)
        first = self._render(has_history=False)[1] if has_history else query
        self.text = ""
        self._store_inputs([query])
        if own:
            stored = replace(own, shape=self._own_shape(own, first)).store(
                self.scratch, self.used[model.name], self.zone
            )
            self.tables[model.name] = stored
        self.text = self._text(query)
        if not (model.is_incremental or model.profile.engine):
            return self.text
        target = self.scratch.name()
        if has_history := has_history and model.is_incremental:
            with _at(self.test.at("given", THIS)), (draft := open_draft(session, target)).publishing():
                Append(draft, model, Indexes(draft, model, {})).first(f"SELECT * FROM {session.sql(stored)}")
        with self._blaming_the_model(), (draft := open_draft(session, target)).publishing():
            indexes = Indexes(draft, model, Indexes(draft, model, {}).state)
            partitions, window = self.project.partitions, self.task.window
            strategy = strategy_for(draft, model, indexes, partitions, window, lambda _: None, _NoTombstones)
            if now := self.now:
                strategy.clock = lambda: now.astimezone(UTC)
            strategy.next(Batch.of(session, self.text)) if has_history else strategy.first(self.text)
        return f"SELECT * FROM {session.sql(target)}"

    def _own_shape(self, own: Given, first: Query) -> Shape:
        """The stored table has the columns that a first build would give it."""
        if own.shape.is_complete or any(self._input(read.name) not in self.tables for read in first.reads):
            return own.shape
        self.text = self._text(first)
        with self._blaming_the_model():
            columns = self.session.describe(self.text)
        if self.model.profile.strategy == "scd2":
            columns += [Column(name, SqlType(Family.TIMESTAMPTZ, 6)) for name in (VALID_FROM, VALID_TO)]
        return Shape(columns, is_complete=True, is_guess=True)

    @contextmanager
    def _blaming_the_model(self) -> Iterator[None]:
        try:
            with self.sql.locating(replace(self.sql.query(), text=self.text)):
                yield
        except TealError as error:
            raise ModelFailed(str(error)) from None


@contextmanager
def _at(place: Place) -> Iterator[None]:
    try:
        yield
    except ProjectError:
        raise
    except (UsageError, DatabaseError, TokenError) as error:
        raise mistake(place, str(error)) from None


@contextmanager
def _environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Only while the template renders, so that no connection sees them."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update({name: value or "" for name, value in variables.items()})
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
