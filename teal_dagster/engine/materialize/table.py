"""Builds a table anew on every run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from teal_dagster.engine.materialize.database import QueryMaterializer
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.transfer.rows import Rows, stand_in
from teal_dagster.project.model import Model

T = TypeVar("T")


class TableMaterializer(QueryMaterializer[Model]):
    #: The one input whose rows go straight into the table, and so were not copied.
    _passed_on: tuple[str, Rows] | None = None

    def fetch_rows(self) -> None:
        # A hook or a test may read a copy by its name.
        tested = {name for inputs in self.checks.inputs for name in inputs.copied}
        only_for_query = () if self.model.hooks else set(self.inputs.copied) - tested
        if not self.has_memory:
            self._passed_on = self.inputs.passed_on(self.sessions, self.sql, only_for_query)
        if not self._passed_on:
            history = self.relation if self.model.adds_to_history and self.has_history else None
            self.copies = self.inputs.copy(self.sessions, self.sql, self.batch_request, history, only_for_query)

    def store_rows(self) -> int | None:
        if not self._passed_on:
            return super().store_rows()
        name, rows = self._passed_on
        copy, writer = self.project.resolver.copy_name(self.project.models[name]), self.writer()
        with ExitStack() as stack:
            with self.inputs.taking(name):
                frame = stack.enter_context(rows.frame_for(self.session))
                self.copies = {name: stand_in(self.session, copy, frame)}
            with self.sql.locating(query := self.sql.query()):
                columns = self.session.describe(query.text)
                return writer.first_from(replace(frame, batches=self._taken(name, frame.batches)), columns)

    def _taken(self, name: str, batches: Iterator[T]) -> Iterator[T]:
        with self.inputs.taking(name):
            yield from batches

    def store(self, query: str) -> int:
        return self.writer().first(query)

    def writer(self) -> Append:
        return Append(self.draft, self.model, self.indexes())

    def indexes(self) -> Indexes:
        indexes = Indexes(self.draft, self.model, self.before.indexes)
        self.note(indexes=indexes.state)
        return indexes

    def row_count(self, result: BuildResult) -> int | None:
        return (not self.has_memory and result.rows_written) or super().row_count(result)


MATERIALIZER = TableMaterializer
