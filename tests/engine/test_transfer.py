"""Handing rows from one model to another."""

import dagster as dg
import pytest
from workspace import ref

BATCH = "select cast('{{ TaskID }}' as int) as batch"
FUSED = f"select batch from {ref('s.a')} where cast('{{{{ ENV('FUSE', '0') }}}}' as int) = 0"


def producer(workspace, sql=BATCH, kind="incremental"):
    workspace.model("s.a", sql, kind, is_data_framed=True)


def consumer(workspace, name="t.b", kind="incremental", sql=FUSED):
    workspace.model(name, sql, kind, connection="other", persist_inputs=True)


def kept_rows(workspace):
    return sum(len(workspace.rows(f"_teal.{name}")) for name in workspace.tables("_teal") if name != "models")


@pytest.fixture
def two(workspace_on):
    return workspace_on("duckdb", "duckdb")


def test_a_plain_ref_and_a_test_cross_databases(pair):
    pair.model("s.a", 'select 1 as UserId, cast(null as int) as "No Value"', "view")
    pair.model("t.b", f'select UserId, "No Value" from {ref("s.a")}', connection="other")
    pair.test("root.agree", f"select * from {ref('s.a')} except select * from {ref('t.b')}")
    assert pair.statuses() == {"s.a": "ok", "t.b": "ok", "root.agree": "ok"}
    assert pair.rows("t.b", "other") == [(1, None)]


def test_a_views_copy_lasts_and_follows_the_producer(pair):
    consumer(pair, "t.v", "view", f"select * from {ref('s.a')}")
    for sql, row in [("select 1 as x", (1,)), ("select 'two' as y, 2 as x", ("two", 2))]:
        producer(pair, sql, "table")
        pair.run()
        assert pair.rows("t.v", "other") == [row]
    consumer(pair, "t.v", "view", "select 1 as x")
    pair.run()
    assert list(pair.tables("_teal", "other")) == ["models"]


def test_each_batch_arrives_once(pair, monkeypatch):
    producer(pair)
    consumer(pair)
    pair.run("--task-name", "1")
    monkeypatch.setenv("FUSE", "blown")
    pair.run("--task-name", "2", status=1)
    monkeypatch.delenv("FUSE")
    pair.run("--task-name", "3", "--select", "s.a")
    assert kept_rows(pair) == 2
    pair.run("--task-name", "4")
    pair.run("--select", "t.b")
    assert (pair.column("t.b", "other"), kept_rows(pair)) == ([1, 2, 3, 4], 0)


def test_a_frame_within_one_database(ws):
    producer(ws)
    ws.model("t.b", f"select * from tmp_s_a -- {ref('s.a')}", "incremental", persist_inputs=True)
    ws.model("t.whole", f"select * from {ref('s.a')}")
    for task in "123":
        ws.run("--task-name", task)
    assert ws.column("t.b") == ws.column("t.whole") == [1, 2, 3]


def test_a_consumer_that_died_before_it_told_the_producer_gets_nothing_twice(two):
    producer(two)
    consumer(two)
    two.run("--task-name", "1")
    two.run("--task-name", "2", "--select", "s.a")
    file = two.root / "store/default_db.duckdb"
    untold = file.read_bytes()
    two.run("--select", "t.b")
    file.write_bytes(untold)
    two.run("--task-name", "3")
    assert (two.column("t.b", "other"), kept_rows(two)) == ([1, 2, 3], 0)


def test_a_consumer_restored_from_a_backup_is_told_of_the_gap(two):
    producer(two)
    consumer(two)
    two.run("--task-name", "1")
    file = two.root / "store/other_db.duckdb"
    backup = file.read_bytes()
    two.run("--task-name", "2")
    file.write_bytes(backup)
    assert "--full-refresh --select t.b" in two.run("--task-name", "3", status=1)
    two.run("--full-refresh", "--select", "t.b")
    assert two.column("t.b", "other") == [1, 2, 3]


def test_adoption_doubles_nothing_and_a_new_consumer_gets_all(two):
    two.sql("create schema s; create table s.a as select 1 as batch")
    two.sql("create schema t; create table t.b as select 1 as batch", "other")
    producer(two)
    consumer(two)
    two.run("--select", "t.b")
    two.run("--task-name", "2")
    consumer(two, "t.late")
    two.run("--task-name", "3")
    two.run("--task-name", "4")
    assert two.column("t.b", "other") == two.column("t.late", "other") == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_table_or_view_holds_the_waiting_batches(two, kind):
    producer(two)
    consumer(two, kind=kind)
    two.run("--task-name", "1")
    two.run("--task-name", "2", "--select", "s.a")
    two.run("--task-name", "3")
    two.run("--select", "t.b")
    assert two.column("t.b", "other") == [2, 3]
    producer(two, BATCH + " where false")
    two.run("--task-name", "4")
    assert two.column("t.b", "other") == []


def test_waiting_batches_follow_a_change_of_columns(pair):
    consumer(pair, sql=f"select * from {ref('s.a')}")
    producer(pair)
    pair.run("--task-name", "1")
    pair.run("--task-name", "2", "--select", "s.a")
    producer(pair, "select 'new' as note, 5000000000 as batch")
    pair.run()
    assert pair.rows("t.b", "other") == [(1, None), (2, None), (5000000000, "new")]


def test_a_full_refresh_must_include_incremental_consumers(two, monkeypatch):
    producer(two)
    consumer(two)
    two.run("--task-name", "1")
    assert "must include t.b" in two.run("--full-refresh", "--select", "s.a", status=2)
    with pytest.raises(dg.DagsterInvalidConfigError, match=r"Add t\.b to the run's assets"):
        two.materialize(run_config={"resources": {"teal": {"config": {"full_refresh": ["s.a"]}}}})
    monkeypatch.setenv("FUSE", "blown")
    two.run("--task-name", "2", "--full-refresh", "--select", "s.a+", status=1)
    monkeypatch.delenv("FUSE")
    assert "would be appended twice" in two.run("--task-name", "3", status=1)
    two.run("--full-refresh", "--select", "t.b")
    assert two.column("t.b", "other") == [2, 3]


def test_a_script_takes_batches_once_and_gives_its_last_result(pair):
    pair.sql("create table log (batch int)", "other")
    producer(pair)
    script = f"insert into log select * from {ref('s.a')}; insert into log values (0) returning batch + 7 as seven"
    pair.model("t.script", script, "custom", connection="other", persist_inputs=True, is_data_framed=True)
    pair.model("u.back", f"select * from {ref('t.script')}", persist_inputs=True)
    pair.run("--task-name", "1")
    pair.run("--task-name", "2")
    assert (pair.column("log", "other"), pair.rows("u.back")) == ([0, 0, 1, 2], [(7,)])


def test_nothing_is_kept_or_copied_for_a_frame_that_nobody_takes(two):
    producer(two)
    two.model("s.bomb", "select error('computed') as x", "view", is_data_framed=True)
    consumer(two, sql=f"select 1 as x {{% if false %}} from {ref('s.bomb')} {{% endif %}}")
    two.run("--task-name", "1")
    two.run("--task-name", "2")
    assert list(two.tables("_teal")) == ["models"]


def test_a_source_that_fails_in_mid_stream_leaves_the_old_rows(pair):
    pair.model("t.b", f"select * from {ref('s.a')}", connection="other")
    pair.model("s.a", "select 1 as x", "view")
    pair.run()
    late = "select cast(case when i = 400000 then 'oops' else '1' end as int) as x from generate_series(1, 400000) t(i)"
    pair.model("s.a", late, "view")
    assert "oops" in pair.run(status=1)
    assert pair.rows("t.b", "other") == [(1,)]


def test_copies_whose_names_clash_are_a_project_mistake(two):
    two.model("a_b.c", "select 1")
    two.model("a.b_c", "select 1")
    two.model("t.b", f"select * from {ref('a_b.c')}, {ref('a.b_c')}", connection="other")
    assert "both named tmp_a_b_c" in two.run(status=2)


def test_an_scd2_or_partitioned_consumer_gets_the_whole_relation(duck):
    duck.profile["partitions"] = {"every": "month", "start": "2024-01-01"}
    producer(duck, BATCH + ", date '2024-01-01' as day")
    options = {"materialization": "incremental", "persist_inputs": True}
    duck.model("t.window", f"select * from {ref('s.a')}", partition_by="day", **options)
    duck.model("t.history", f"select * from {ref('s.a')}", strategy="scd2", primary_key_fields=["batch"], **options)
    for task in "12":
        duck.run("--task-name", task, "--partition", "2024-01-01")
    assert duck.column("t.window") == duck.column("t.history where valid_to is null") == [1, 2]


def test_a_refresh_never_doubles_a_scripts_table(two):
    producer(two)
    script = f"create table if not exists t.b (x int); insert into {{{{ this() }}}} select * from {ref('s.a')}"
    consumer(two, kind="custom", sql=script)
    two.run("--task-name", "1")
    two.run("--task-name", "2", "--full-refresh", "--select", "t.b")
    assert "must include t.b" in two.run("--full-refresh", "--select", "s.a", status=2)
    assert "truncate t.b" in two.run("--task-name", "3", "--full-refresh", "--select", "*", status=1)
    assert two.column("t.b", "other") == [1]
    two.cli("truncate", "t.b", "--yes")
    two.run("--select", "t.b")
    assert two.column("t.b", "other") == [3]


def test_a_lost_producer_database_doubles_nothing(two):
    producer(two)
    consumer(two)
    two.run("--task-name", "1")
    (two.root / "store/default_db.duckdb").unlink()
    assert "would be appended twice" in two.run("--task-name", "1", status=1)
    assert two.column("t.b", "other") == [1]
