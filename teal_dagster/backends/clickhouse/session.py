"""A ClickHouse session."""

from __future__ import annotations

from teal_dagster.backends.clickhouse import transfer
from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.backends.clickhouse.comments import ClickHouseComments
from teal_dagster.backends.clickhouse.draft import ClickHouseDraft
from teal_dagster.backends.clickhouse.inspector import ClickHouseInspector


class ClickHouseSession(ClickHouseBaseSession):
    draft_class = ClickHouseDraft
    comments_class = ClickHouseComments
    inspector_class = ClickHouseInspector
    export = transfer.export
    load = transfer.load
