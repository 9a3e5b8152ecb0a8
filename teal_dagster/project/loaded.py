"""The kinds of model whose rows come from outside the database, and are then stored like a query's result."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from teal_dagster.project.model import Model
from teal_dagster.project.profiles import ColumnProfile


class LoadedModel(Model):
    is_table = True
    #: Its kind, unless it is incremental.
    plain_kind: ClassVar[str]

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "incremental" if self.is_incremental else self.plain_kind

    @property
    def typed_columns(self) -> list[ColumnProfile]:
        return [column for column in self.profile.columns if column.type]


class SeedModel(LoadedModel):
    """A CSV file. It may be large, so loading a project does not read it."""

    plain_kind = materializer = "seed"
    language = "csv"

    @property
    def reads(self) -> Collection[str]:
        return ()

    @property
    def code(self) -> Sequence[str]:
        return [""]


@dataclass(frozen=True, eq=False)
class PythonModel(LoadedModel):
    """A function that returns the rows of a table."""

    plain_kind, materializer, language = "table", "python_model", "python"
    has_side_effects = True

    python: str

    @property
    def reads(self) -> Collection[str]:
        return self.profile.raw_upstreams

    @property
    def code(self) -> Sequence[str]:
        return [self.python]
