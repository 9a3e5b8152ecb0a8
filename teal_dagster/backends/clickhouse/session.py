"""A ClickHouse session."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from teal_dagster.backends.clickhouse import transfer
from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.backends.clickhouse.draft import ClickHouseDraft
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.types import Column
from teal_dagster.project.resolver import Relation


class ClickHouseSession(ClickHouseBaseSession):
    draft_class = ClickHouseDraft

    def export(
        self, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
    ) -> AbstractContextManager[Frame]:
        return transfer.export(self, relation, columns, condition)

    def load(self, name: str, frame: Frame) -> Relation:
        return transfer.load(self, name, frame)
