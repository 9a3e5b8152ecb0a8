"""How a partitioned model's rows reach its table: one window of time is replaced."""

from __future__ import annotations

from collections.abc import Sequence

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.evolution import Batch
from teal_dagster.engine.fields import named_column
from teal_dagster.engine.strategies import Append
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Window


class ReplaceWindow(Append):
    def _replace(self, query: str) -> int:
        return super()._replace(self._inside(Batch.of(self.session, query)))

    def next(self, batch: Batch) -> int:
        batch.query = self._inside(batch)
        batch.staged()
        self._reshape(batch, self._stored())
        self.draft.delete(self._condition(self._stored()))
        return self.draft.append(batch.columns, batch.query)

    def _inside(self, batch: Batch) -> str:
        return f"{batch.select('*')} WHERE {self._condition(batch.columns)}"

    def _condition(self, columns: Sequence[Column]) -> str:
        assert self.window
        return window_condition(self.session, self.model, columns, self.window)


def window_condition(session: Session, model: Model, columns: Sequence[Column], window: Window) -> str:
    """Dates, and timestamps without a zone, are read as the wall clock in the partitions' time zone."""
    place = model.profile.at("partition_by")
    column = named_column(model.profile.partition_by, columns, "partition_by", place)
    if column.type.family not in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        raise mistake(place, f"'partition_by' needs a date or timestamp, and '{column.name}' is {column.type.name}.")
    name, (start, end) = session.quote(column.name), (window.start, window.end)
    # A date counts as its midnight.
    kind = SqlType(Family.TIMESTAMPTZ if column.type.family is Family.TIMESTAMPTZ else Family.TIMESTAMP, 6)
    return session.within(name, kind, start, end)
