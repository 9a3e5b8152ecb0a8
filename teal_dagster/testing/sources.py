"""The tests of declared sources."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

import pytest

from teal_dagster.testing.bench import Bench


class SourceTests:
    @pytest.mark.parametrize(("source", "reader"), [("default", "other"), ("other", "default"), ("default", "default")])
    def test_a_source_gives_only_its_newer_rows(self, project: Bench, source: str, reader: str) -> None:
        def load(*rows: tuple[int, int, int]) -> None:
            selects = (f"select {key} as id, {v} as v, cast('2024-01-0{day}' as date) as d" for key, v, day in rows)
            project.outside("app.orders", " union all ".join(selects), source)
            project.run()

        columns = [{"name": "v", "type": "decimal(18, 2)", "tests": "not_null"}]
        project.profile["sources"] = [{"name": "app.orders", "connection": source, "columns": columns}]
        sql = "select id, cast(v * 2 as decimal(9, 0)) as v, d from {{ Source('app.orders', since='d') }}"
        project.model("s.a", sql, "incremental", strategy="merge", primary_key_fields=["id"], connection=reader)
        load((1, 1, 1), (2, 2, 2))
        load((1, 9, 1), (2, 3, 2), (3, 4, 3))
        assert project.texts("select id, v from s.a", reader) == ["1|2", "2|6", "3|8"]

    def test_a_stale_source_warns_and_then_stops_its_readers(self, project: Bench) -> None:
        freshness = {"column": "d", "warn_after": "3d", "error_after": "6d"}
        project.profile["sources"] = [{"name": "app.orders", "freshness": freshness, "blocking": True}]
        project.model("s.a", "select * from app.orders")
        for days, rows, outcome in ((0, 1, "ok"), (4, 1, "warned"), (8, 1, "failed"), (0, 0, "failed")):
            day = (datetime.now(UTC) - timedelta(days)).date()
            project.outside("app.orders", f"select cast('{day}' as date) as d limit {rows}")
            statuses = project.statuses("--select", "s.a", status=int(outcome == "failed"))
            assert statuses == {
                "source:app.orders.freshness": outcome,
                "s.a": "skipped" if outcome == "failed" else "ok",
            }
