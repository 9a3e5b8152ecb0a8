"""Loads a CSV file."""

from __future__ import annotations

from teal_dagster.backends.session import Session, temporary_name
from teal_dagster.engine.materialize.incremental import IncrementalMaterializer
from teal_dagster.engine.materialize.loaded import LoadedMaterializer
from teal_dagster.engine.seeds import seed_query
from teal_dagster.engine.transfer.rows import stand_in
from teal_dagster.engine.transfer.typed_rows import load_as_declared, through_duckdb, typed_frame
from teal_dagster.project.loaded import SeedModel


class SeedMaterializer(LoadedMaterializer):
    model: SeedModel

    def load(self) -> str:
        return through_duckdb(self.session, self.model.typed_columns, self._read)

    def _read(self, duckdb: Session) -> str:
        return seed_query(duckdb, self.model)

    @property
    def _is_streamed(self) -> bool:
        """Whether the file is read only as the table is written. No hook may run before a bad file shows."""
        return not (self.has_memory or self.model.hooks or self.session.backend.dialect == "duckdb")

    def fetch_rows(self) -> None:
        if not self._is_streamed:
            super().fetch_rows()

    def store_rows(self) -> int:
        if not self._is_streamed:
            return super().store_rows()
        session = self.session
        with typed_frame(session, self.model.typed_columns, self._read) as (frame, kinds):
            columns = session.columns(stand_in(session, temporary_name(), frame))
            if all(kind in (None, column.type) for column, kind in zip(columns, kinds, strict=True)):
                return self.writer().first_from(frame, columns)
            return self.store(load_as_declared(session, frame, kinds))


class IncrementalSeedMaterializer(SeedMaterializer, IncrementalMaterializer):
    pass


MATERIALIZER, INCREMENTAL = SeedMaterializer, IncrementalSeedMaterializer
