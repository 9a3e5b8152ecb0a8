"""Loading another database's rows straight into a DuckDB, MySQL or ClickHouse table."""

import pytest
from workspace import ref

from teal_dagster.backends.clickhouse import transfer


@pytest.mark.parametrize("target", ["duckdb", "mysql", "clickhouse", "clickhouse by driver"])
def test_a_load_that_fails_late_keeps_the_old_rows(workspace_on, target, monkeypatch):
    if target.endswith("by driver"):
        # As to a server.
        monkeypatch.setattr(transfer, "_insert_by_file", transfer._send)
    ws = workspace_on(target.split()[0], "duckdb")

    def source(value):
        ws.model("s.a", f"select i as id, {value} as x from range(70000) t(i)", "view", connection="other")

    source("nullif(i % 2, 0)")
    ws.model("t.b", f"select x as odd, id from {ref('s.a')}")
    ws.run()
    source("if(i = 69999, error('late'), 2)")
    assert "late" in ws.run(status=1)
    assert ws.texts("select count(*), count(odd), max(odd), max(id) from t.b") == ["70000|35000|1|69999"]
