"""Replaces a view."""

from __future__ import annotations

from teal_dagster.engine.changes.marks import Subject, Versioned
from teal_dagster.engine.materialize.database import QueryMaterializer
from teal_dagster.engine.results import BuildResult
from teal_dagster.project.model import ViewModel


class ViewMaterializer(QueryMaterializer[ViewModel]):
    def store(self, query: str) -> None:
        if self.copies:
            self.draft.lock_view()
        # A view cannot read a temporary table.
        for name, copy in self.copies.items():
            lasting = self.project.resolver.copy_table(self.model, self.project.models[name])
            self.fill(self.keep_side_table(lasting), copy)
        # An environment's view must not keep production from changing the columns that it reads.
        (self.draft.replace_unbound_view if self.project.env else self.draft.replace_view)(query)

    def written(self) -> Subject:
        found = self.session.inspector.views(self.draft.relation)
        named = (sql for one, sql in found.items() if str(one).lower() == str(self.draft.relation).lower())
        return Versioned(next(named, None))

    def row_count(self, result: BuildResult) -> None:
        """Counting a view would run its query."""


MATERIALIZER = ViewMaterializer
