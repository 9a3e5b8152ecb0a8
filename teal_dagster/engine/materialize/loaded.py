"""Stores rows from outside the database as if a query had returned them."""

from __future__ import annotations

from abc import abstractmethod

from teal_dagster.engine.materialize.table import TableMaterializer
from teal_dagster.engine.results import Lineage


class LoadedMaterializer(TableMaterializer):
    """Comes before `IncrementalMaterializer` in the bases of a kind's incremental form."""

    @abstractmethod
    def load(self) -> str:
        """Return a query for the rows, to run in the model's session."""

    def prepare_sql(self) -> None:
        """There is no template."""

    def fetch_rows(self) -> None:
        self.query = self.load()

    def store_rows(self) -> int:
        return self.store(self.query)

    def lineage(self, columns: list[str]) -> Lineage:
        return {}
