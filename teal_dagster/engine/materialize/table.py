"""Builds a table anew on every run."""

from __future__ import annotations

from teal_dagster.engine.materialize.database import QueryMaterializer
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append
from teal_dagster.engine.results import BuildResult
from teal_dagster.project.model import Model


class TableMaterializer(QueryMaterializer[Model]):
    def store(self, query: str) -> int:
        return Append(self.draft, self.model, self.indexes()).first(query)

    def indexes(self) -> Indexes:
        indexes = Indexes(self.draft, self.model, self.before.indexes)
        self.note(indexes=indexes.state)
        return indexes

    def row_count(self, result: BuildResult) -> int | None:
        return (not self.has_memory and result.rows_written) or super().row_count(result)


MATERIALIZER = TableMaterializer
