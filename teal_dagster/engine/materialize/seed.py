"""Loads a CSV file."""

from __future__ import annotations

from teal_dagster.engine.materialize.incremental import IncrementalMaterializer
from teal_dagster.engine.materialize.loaded import LoadedMaterializer
from teal_dagster.engine.seeds import seed_query
from teal_dagster.engine.transfer.typed_rows import through_duckdb
from teal_dagster.project.loaded import SeedModel


class SeedMaterializer(LoadedMaterializer):
    model: SeedModel

    def load(self) -> str:
        return through_duckdb(self.session, self.model.typed_columns, lambda duckdb: seed_query(duckdb, self.model))


class IncrementalSeedMaterializer(SeedMaterializer, IncrementalMaterializer):
    pass


MATERIALIZER, INCREMENTAL = SeedMaterializer, IncrementalSeedMaterializer
