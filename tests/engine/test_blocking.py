"""Tests that run before the rows are published."""

import threading

import dagster as dg
import pytest
from workspace import ref

BLOCKING = [{"name": "s.positive", "blocking": True}]
POSITIVE = f"select * from {ref('s.a')} where total < 0"


@pytest.mark.parametrize("kind", ["table", "view", "incremental"])
def test_bad_rows_stay_unpublished(ws, kind):
    ws.test("s.positive", POSITIVE)
    ws.model("s.a", "select 5 as total", kind, tests=BLOCKING)
    ws.model("s.child", f"select * from {ref('s.a')}")
    assert ws.statuses() == {"s.a": "ok", "s.positive": "ok", "s.child": "ok"}
    ws.model("s.a", "select -4711 as total", kind, tests=BLOCKING)
    assert ws.statuses(status=1) == {"s.a": "failed", "s.positive": "failed", "s.child": "skipped"}
    assert ws.column("s.a") == [5]
    assert ws.statuses("--with-tests=false") == {"s.a": "ok", "s.child": "ok"}
    assert ws.statuses(command="test", status=3) == {"s.positive": "failed"}


def test_a_script_and_a_python_asset_are_blocked_too(ws):
    columns = [{"name": "total", "tests": ["not_null"]}]
    ws.sql("create schema s; create table s.log (total int)")
    for value, status in [("1", 0), ("null", 1)]:
        ws.model("s.log", f"insert into s.log values ({value})", "custom", columns=columns)
        frame = f"import pyarrow as pa\nnull = None\nreturn pa.table({{'total': [{value}, 2]}})"
        ws.python("s.made", frame, columns=columns)
        ws.model("s.reader", f"select * from {ref('s.made')}")
        ws.cli("run", status=status)
    ws.cli("run", "--select", "s.reader")
    ws.cli("test")
    assert (ws.column("s.log"), ws.column("s.reader")) == ([1], [1, 2])


def test_what_dagster_records(duck):
    duck.test("s.positive", POSITIVE, blocking=True)
    duck.model("s.a", "select -4711 as total", columns=[{"name": "total", "tests": ["not_null"]}])
    result = duck.materialize(dg.asset(name="mine", deps=[["s", "a"]])(lambda: None))
    evaluations = {one.check_name: one for one in result.get_asset_check_evaluations()}
    recorded = {name: (one.passed, one.blocking) for name, one in evaluations.items()}
    assert recorded == {"s__positive": (False, True), "total__not_null": (True, True)}
    assert evaluations["s__positive"].metadata["teal/sample"].records[0].data == {"total": "-4711"}
    assert (result.success, result.get_asset_materialization_events()) == (False, [])


@pytest.mark.parametrize(
    ("row", "failing"),
    [
        ("(2, 'b', 1)", None),
        ("(2, null, null)", None),
        ("(null, 'b', 1)", "id.not_null"),
        ("(1, 'b', 1)", "id.unique"),
        ("(2, 'c', 1)", "code.accepted_values"),
        ("(2, 'b', 9)", "parent.references"),
    ],
)
def test_column_tests(ws, row, failing):
    columns = [
        {"name": "ID", "tests": ["not_null", "unique", {"accepted_values": [1, 2]}]},
        {"name": "code", "tests": [{"accepted_values": ["it's", "b"]}]},
        {"name": "parent", "tests": [{"references": "t.parents.id"}, {"references": "s.a.id", "severity": "warn"}]},
    ]
    ws.model("s.a", f"select * from (values (1, 'it''s', 1), {row}) t(id, code, parent)", columns=columns)
    ws.model("t.parents", "select 1 as id")
    statuses = ws.statuses(status=int(bool(failing)))
    failed = {name.lower() for name, status in statuses.items() if status == "failed"}
    assert failed == ({"s.a", f"s.a.{failing}"} if failing else set())
    assert ws.tables("s") == ({} if failing else {"a": "BASE TABLE"})


def test_a_reference_into_another_database_sees_more_than_the_new_rows(pair):
    pair.model("s.ids", "select cast('{{ TaskID }}' as int) as id", "incremental", is_data_framed=True)
    columns = [{"name": "id", "tests": [{"references": "s.ids.id"}]}]
    pair.model(
        "t.b", f"select * from {ref('s.ids')}", "incremental", connection="other", persist_inputs=True, columns=columns
    )
    pair.run("--task-name", "1")
    pair.run("--task-name", "2")
    assert pair.statuses(command="test") == {"t.b.id.references": "ok"}
    assert pair.column("t.b", "other") == [1, 2]


def test_a_warning_neither_blocks_nor_fails(duck):
    duck.test("s.positive", POSITIVE, blocking=True)
    duck.model("s.a", "select -1 as total", tests=[{"name": "s.positive", "severity": "warn"}])
    assert duck.statuses() == {"s.a": "ok", "s.positive": "warned"}


def test_a_blocking_test_that_cannot_run_blocks(ws):
    ws.test("s.positive", f"select nope from {ref('s.a')}")
    ws.model("s.a", "select 1 as total", tests=BLOCKING)
    assert "assets/tests/s/positive.sql:1: " in ws.run(status=1)
    assert ws.tables("s") == {}


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_a_reader_never_sees_a_bad_row_or_an_empty_table(pg, kind):
    pg.test("s.positive", f"select a.* from {ref('s.a')} a, pg_sleep(0.3) where total < 0")
    pg.model("s.a", "select 5 as total", kind, tests=BLOCKING)
    pg.run()
    pg.model("s.a", "select -1 as total", kind, tests=BLOCKING)
    seen, done = [], threading.Event()

    def poll():
        with pg.connect() as connection:
            while not done.wait(0.002):
                seen.append(tuple(connection.execute("select total from s.a").fetchall()))

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        pg.run(status=1)
    finally:
        done.set()
        reader.join()
    assert set(seen) == {((5,),)}
