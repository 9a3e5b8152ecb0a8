"""Tests of a project, as asset checks."""

import dagster as dg
from workspace import ref

from teal_dagster import load_project


def placement(workspace):
    return {
        check.name: (check.model, set(check.waits_for), check.severity) for check in load_project(workspace.root).checks
    }


def test_a_failed_test_fails_the_run_but_stops_no_model(ws):
    ws.model("s.a", "select 'bad' || '_code' as code from generate_series(1, 25) t(i)", tests=[{"name": "s.codes"}])
    ws.model("s.child", f"select * from {ref('s.a')}")
    ws.test("s.codes", f"select * from {ref('s.a')} a, (select 1 as code) b;")
    output = ws.run(status=3)
    assert "assets/tests/s/codes.sql: 25 failing rows" in output
    assert output.count("bad_code") == 10
    assert len(ws.rows("s.child")) == 25
    assert ws.statuses("--with-tests=false") == {"s.a": "ok", "s.child": "ok"}


def test_a_test_that_cannot_run_is_status_3(ws):
    ws.model("s.a", "select 1 as x")
    ws.test("root.broken", f"select *\nfrom {ref('s.a')}\nwhere nope")
    assert "assets/tests/broken.sql:3: " in ws.run(status=3)


def test_a_test_is_skipped_when_a_model_it_reads_failed(duck):
    duck.model("s.a", "select 1 as x", tests=["s.both"])
    duck.model("s.b", f"select nope from {ref('s.a')}")
    duck.test("s.both", f"select * from {ref('s.a')} except select * from {ref('s.b')}")
    assert duck.statuses(status=1) == {"s.a": "ok", "s.b": "failed", "s.both": "skipped"}


def test_where_unlisted_tests_go(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", f"select * from {ref('s.a')}")
    duck.model("s.script", "select 1", "custom")
    duck.model("t.last", "select 1 as x")
    duck.test("root.pair", f"select * from {ref('s.b')} except select * from {ref('s.a')}")
    duck.test("root.anything", "select 1 where false")
    duck.test("s.forgotten", f"select * from {ref('s.a')}")
    assert placement(duck) == {
        "root.pair": ("s.b", {"s.a", "s.script"}, "error"),
        "root.anything": ("t.last", {"s.a", "s.b", "s.script"}, "error"),
        "s.forgotten": ("s.a", set(), "warn"),
    }
    assert duck.statuses()["s.forgotten"] == "warned"


def test_the_test_command_builds_nothing(duck):
    duck.model("s.a", "select 1 as x", "incremental", tests=["s.once"])
    duck.model("s.b", "select 1 as x", tests=["s.empty"])
    duck.test("s.once", f"select x from {ref('s.a')} group by x having count(*) > 1")
    duck.test("s.empty", f"select * from {ref('s.b')}")
    duck.run("--with-tests=false")
    assert duck.statuses(command="test", status=3) == {"s.once": "ok", "s.empty": "failed"}
    assert duck.statuses("--select", "s.a", command="test") == {"s.once": "ok"}
    assert duck.statuses("--select", "s.once", command="test") == {"s.once": "ok"}
    assert duck.column("s.a") == [1]


def test_dagster_sees_the_failing_rows(duck):
    duck.model("s.a", "select 4711 as x, null as y", tests=["s.empty"])
    duck.test("s.empty", f"select * from {ref('s.a')}")
    result = duck.materialize()
    (evaluation,) = result.get_asset_check_evaluations()
    assert (result.success, evaluation.passed, evaluation.asset_key) == (False, False, dg.AssetKey(["s", "a"]))
    assert [record.data for record in evaluation.metadata["teal/sample"].records] == [{"x": "4711", "y": None}]
