"""Keeps a table's indexes as its profile has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.types import Column
from teal_dagster.engine.columns import index_field
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Index, Model


class Indexes:
    def __init__(self, draft: Draft, model: Model, recorded: dict[str, Any]) -> None:
        """`recorded` is the `state` of the last build, which tells our indexes from other people's."""
        self.draft, self.model, self.recorded = draft, model, recorded
        # A sort key is the table's own index.
        draft.lay_out(model.profile, partial(index_field, draft.session))
        self.wanted = {replace(index, name=self._name(index)): at for index, at in model.indexes.items()}

    def _name(self, index: Index) -> str:
        """An index that is already there under the database's own cut of a long name keeps that name."""
        session = self.draft.session
        name, cut = session.backend.index_name(index.name), session.backend.stored_name(index.name)
        alike = [other for other in self.model.indexes if session.backend.stored_name(other.name) == cut]
        if name != cut and alike == [index] and any(one.name == cut for one in session.indexes(self.draft.target)):
            return cut
        return name

    @property
    def state(self) -> dict[str, Any]:
        return {index.name: [index.unique, *index.fields] for index in self.wanted}

    @property
    def own(self) -> set[str]:
        return {*self.recorded, *self.state}

    def outdated(self) -> list[str]:
        """Name the stored indexes of ours that the profile no longer asks for in that form."""
        wanted = {index.name: index for index in self.wanted}

        def is_current(stored: Index) -> bool:
            if stored.name in self.recorded:
                return bool(self.recorded[stored.name] == self.state.get(stored.name))
            return _outline(stored) == _outline(wanted[stored.name])

        return [stored.name for stored in self._stored() if stored.name in self.own and not is_current(stored)]

    def create_missing(self, columns: Sequence[Column]) -> None:
        existing = {index.name for index in self._stored()}
        for index, place in self.wanted.items():
            if index.name in existing:
                continue
            key = index.profile_key
            fields = tuple(index_field(self.draft.session, field, columns, key, place) for field in index.fields)
            try:
                self.draft.create_index(replace(index, fields=fields))
            except DatabaseError as error:
                raise mistake(place, f"Cannot create the index {index.name}: {error}") from None

    def _stored(self) -> list[Index]:
        return self.draft.session.indexes(self.draft.relation) if self.own else []


def _outline(index: Index) -> tuple[bool, list[str]]:
    return index.unique, re.findall(r"\w+", " ".join(index.fields).lower())
