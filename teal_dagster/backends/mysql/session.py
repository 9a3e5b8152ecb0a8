"""A MySQL session."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from teal_dagster.backends.frames import Frame
from teal_dagster.backends.mysql import transfer
from teal_dagster.backends.mysql.base_session import MySQLBaseSession
from teal_dagster.backends.mysql.draft import MySQLDraft
from teal_dagster.backends.types import Column
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation


class MySQLSession(MySQLBaseSession):
    draft_class = MySQLDraft

    @contextmanager
    def _in_utc(self) -> Iterator[None]:
        before = self.literal(self.value("SELECT @@time_zone"))
        self.execute("SET time_zone = '+00:00'")
        try:
            yield
        finally:
            with suppress(TealError):
                self.link.execute(f"SET time_zone = {before}")

    @contextmanager
    def export(
        self, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
    ) -> Iterator[Frame]:
        with self._in_utc(), transfer.export(self, relation, columns, condition) as frame:
            yield frame

    def load(self, name: str, frame: Frame) -> Relation:
        return transfer.load(self, Relation(None, name), frame)
