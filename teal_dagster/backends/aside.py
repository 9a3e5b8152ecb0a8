"""Drafts for databases without transactional DDL: build aside, test there, and publish with one atomic swap."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.types import Column
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation


class AsideDraft(Draft, ABC):
    @abstractmethod
    def create_empty(self, columns: Sequence[Column]) -> None:
        """Create the table `relation`."""

    @abstractmethod
    def create_copy(self) -> None:
        """Create the table `relation` as a copy of `target`, with its rows and indexes."""

    @abstractmethod
    def swap(self) -> None:
        """Put `relation` in the place of `target` in one atomic step. The old one may go to either scratch name."""

    def scratch(self, purpose: str) -> Relation:
        """The same name every time, so that the next draft finds what a killed one left. The model's lock guards it."""
        digest = hashlib.sha256(self.target.name.encode()).hexdigest()[:16]
        return Relation(self.target.schema, f"_teal_{purpose}_{digest}")

    @property
    def is_aside(self) -> bool:
        return self.relation != self.target

    def step_aside(self) -> None:
        """Go on in a copy of the table."""
        if not self.is_aside:
            self.relation = self.scratch("new")
            self.create_copy()

    @contextmanager
    def publishing(self) -> Iterator[None]:
        self._later: list[Callable[[], object]] = []
        self.drop_scratch()
        try:
            yield
            self.check()
        except BaseException:
            with suppress(TealError):
                self.session.rollback()
                # Once a record waits on the swap, the scratch table is the evidence that it did not happen.
                if not self._later:
                    self.drop_scratch()
            raise
        if self.is_aside:
            self.swap()
        self.relation = self.target
        self.session.commit()
        for work in self._later:
            work()
        self.drop_scratch()

    def check(self) -> None:
        """Enforce what the database does not, before the swap."""

    def afterwards(self, work: Callable[[], object]) -> None:
        self._later.append(work)

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        columns = self.session.describe(query)
        if self.is_aside:
            query = f"SELECT * FROM {self.session.sql(self.session.stage(query)[0])}"
        self.start_empty(columns)
        return self.append(columns, query)

    def start_empty(self, columns: Sequence[Column]) -> None:
        """Go on in a new table, with none of the rows so far."""
        if self.is_aside:
            self.drop_scratch()
        self.relation = self.scratch("new")
        self.create_empty(columns)

    def replace_view(self, query: str) -> None:
        self.relation = self.scratch("new")
        self.session.execute(f"CREATE VIEW {self.sql} AS {query}")

    def move_table(self, to: Relation, indexes: Mapping[str, str]) -> None:
        # The indexes first, so that nothing is left to do once the table has its new name.
        self.rename_indexes(indexes)
        self.session.execute(f"RENAME TABLE {self.sql} TO {self.session.sql(to)}")

    def rename_indexes(self, names: Mapping[str, str]) -> None:
        quote = self.session.quote
        for old in (
            index.name for index in self.session.indexes(self.target) if names.get(index.name, index.name) != index.name
        ):
            self.session.execute(f"ALTER TABLE {self.sql} RENAME INDEX {quote(old)} TO {quote(names[old])}")

    def drop_scratch(self) -> None:
        for purpose in ("new", "old"):
            self.discard(self.scratch(purpose))

    def discard(self, scratch: Relation) -> None:
        type(self)(self.session, scratch).drop()
