"""What each kind of model stores, on every database."""

from decimal import Decimal

import pytest
from workspace import ref

WATERMARK = "{% if IsIncremental() %} where id > (select max(id) from {{ this() }}) {% endif %}"
BROKEN = "select cast(v as int) as x from (select 'oops' as v) t"


def test_table_view_and_incremental_over_two_runs(ws):
    ws.model("staging.orders", "select 1 as id, 10 as total union all select 2, 20;")
    ws.model(
        "dds.orders", f"select *, '{{{{ TaskID }}}}' as task from {ref('staging.orders')} {WATERMARK}", "incremental"
    )
    ws.model("mart.revenue", f"select sum(total) as revenue from {ref('dds.orders')} -- the end", "view")
    ws.run("--task-name", "first")
    ws.model("staging.orders", "select 2 as id, 99 as total union all select 3, 30")
    ws.run("--task-name", "second")
    assert ws.rows("staging.orders") == [(2, 99), (3, 30)]
    assert ws.rows("dds.orders") == [(1, 10, "first"), (2, 20, "first"), (3, 30, "second")]
    assert ws.rows("mart.revenue") == [(60,)]


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_a_failure_keeps_the_old_rows_and_skips_only_descendants(ws, kind):
    ws.model("s.a", "select 1 as x", kind)
    ws.model("s.child", f"select * from {ref('s.a')}")
    ws.model("s.other", "select 1 as x")
    ws.run()
    ws.model("s.a", BROKEN, kind)
    assert ws.statuses(status=1) == {"s.a": "failed", "s.child": "skipped", "s.other": "ok"}
    assert ws.rows("s.a") == [(1,)]


def test_a_sql_error_names_the_source_line(ws):
    ws.write(
        "assets/models/s/a.sql", '{{ define "profile.yaml" }}\ndescription: x\n{{ end }}\n-- a\nselect 1,\n  nope\n'
    )
    ws.save()
    assert "assets/models/s/a.sql:6: " in ws.run(status=1)


def test_a_second_statement_needs_a_custom_model(ws):
    ws.model("s.a", "select 1 as x;\ncreate table s.b as select 2 as x")
    assert "a.sql:2: A second statement" in ws.run(status=1)
    assert ws.tables("s") == {}


def test_a_table_follows_its_query_and_can_read_itself(ws):
    ws.model("s.a", "select 1 as x, 2 as y, 3 as gone")
    ws.run()
    ws.model("s.a", "select y * 10 as y, x, 'new' as added from {{ this() }}")
    ws.run()
    assert ws.rows("s.a") == [(20, 1, "new")]


def test_a_model_changes_kind(ws):
    for value, (kind, stored) in enumerate([("view", "VIEW"), ("table", "BASE TABLE"), ("view", "VIEW")]):
        ws.model("s.a", f"select {value} as c{value}", kind)
        ws.run()
        assert (ws.rows("s.a"), ws.tables("s")) == ([(value,)], {"a": stored})


def test_an_incremental_changes_kind_only_with_a_full_refresh(ws):
    ws.model("s.a", "select 1 as x", "incremental")
    ws.run()
    ws.run()
    ws.model("s.a", "select 1 as x")
    assert "would discard the 2 stored rows" in ws.run(status=1)
    assert "--select" in ws.run("--full-refresh", status=2)
    assert ws.column("s.a") == [1, 1]
    ws.run("--full-refresh", "--select", "s.a")
    assert ws.column("s.a") == [1]


def test_an_incremental_first_built_empty_fills_later(ws):
    ws.model("s.a", f"select id from (select 1 as id where false) t {WATERMARK}", "incremental")
    ws.run()
    ws.model("s.a", f"select id from (select 1 as id) t {WATERMARK}", "incremental")
    ws.run()
    ws.run()
    assert ws.column("s.a") == [1]


def test_a_table_that_teal_built_is_adopted(ws):
    ws.sql("create schema s; create table s.a as select 1 as id; create unique index a_pkey on s.a (id)")
    ws.model("s.a", f"select id from generate_series(1, 2) t(id) {WATERMARK}", "incremental", primary_key_fields=["id"])
    ws.run()
    assert (ws.column("s.a"), ws.indexes()) == ([1, 2], {"a_pkey"})


def test_an_increment_goes_by_name_and_gains_columns(ws):
    ws.model("s.a", "select 1 as id, 5 as qty", "incremental", primary_key_fields=["id"])
    ws.run()
    ws.model("s.a", "select 6 as qty, 7 as extra, 2 as id", "incremental", primary_key_fields=["id"])
    ws.run()
    assert ws.rows("s.a") == [(1, 5, None), (2, 6, 7)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("1", "cast(5000000000 as bigint)", [1, 5000000000]),
        ("cast(1 as bigint)", "cast(2 as smallint)", [1, 2]),
        ("cast(100.5 as decimal(4, 1))", "cast(200.125 as decimal(6, 3))", [Decimal("100.5"), Decimal("200.125")]),
        ("cast(0.5 as decimal(20, 1))", "2", [Decimal("0.5"), 2]),
        ("cast(0.5 as real)", "cast(0.6 as double precision)", [0.5, 0.6]),
        ("cast('a' as varchar(1))", "cast('bcd' as varchar(3))", ["a", "bcd"]),
        ("1", "cast(null as date)", [1, None]),
        ("1", "null", [1, None]),
        ("null", "true", [True, None]),
        ("cast(null as int)", "'text'", ["text", None]),
    ],
)
def test_a_type_change_that_loses_nothing(ws, first, second, expected):
    for key, value in enumerate([first, second]):
        ws.model("s.a", f"select {value} as x, {key} as id", "incremental", primary_key_fields=["id"])
        ws.run()
    assert (ws.column("s.a"), ws.indexes()) == (expected, {"a_pkey"})


def test_an_empty_batch_may_have_any_type(ws):
    ws.model("s.a", "select 1 as x", "incremental")
    ws.run()
    ws.model("s.a", "select current_date as x where false", "incremental")
    ws.run()
    assert ws.rows("s.a") == [(1,)]


@pytest.mark.parametrize("query", ["select 7.6 as qty", "select cast('8' as text) as qty", "select 1 as other"])
def test_a_change_that_would_lose_something_is_refused(ws, query):
    ws.model("s.a", "select 7 as qty", "incremental")
    ws.run()
    ws.model("s.a", query, "incremental")
    output = ws.run(status=1)
    assert output.index("'qty'") < output.index("To keep the history") < output.index("--full-refresh --select s.a")
    assert ws.rows("s.a") == [(7,)]


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_a_duplicate_key_fails_the_model(ws, kind):
    ws.model("s.a", "select 1 as id", kind, primary_key_fields=["id"])
    ws.run()
    ws.model("s.a", "select 2 as id union all select 2", kind, primary_key_fields=["id"])
    ws.run(status=1)
    assert ws.column("s.a") == [1]


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_indexes_follow_edits(ws, kind):
    indexes = [{"name": "by", "fields": ["lower(note)", "id desc"]}]
    ws.model("s.a", "select 1 as id, 'a' as note", kind, primary_key_fields=["id"], indexes=indexes)
    ws.run()
    assert ws.indexes() == {"a_pkey", "a_by_idx"}
    ws.model("s.a", "select 1 as id, 'b' as note union all select 1, 'c'", kind, primary_key_fields=["id", "NOTE"])
    ws.run()
    assert ws.indexes() == {"a_pkey"}
    assert (1, "c") in ws.rows("s.a")


@pytest.mark.parametrize("field", ["idd", "id); drop schema s cascade; --"])
def test_a_key_must_be_a_column(ws, field):
    ws.model("s.a", "select 1 as id", primary_key_fields=[field])
    assert "a.sql:1: 'primary_key_fields' names the column" in ws.run(status=1)


def test_model_fields_are_the_stored_columns(ws):
    ws.model("s.a", """select '{{ ModelFields() }}' as fields, 1 as "order", 2 as "a b" """)
    ws.run()
    assert ws.column("s.a") == [""]
    ws.run()
    assert ws.column("s.a") == ['fields, "order", "a b"']


def test_awkward_names(ws):
    ws.model("my-stage.order", "select 1 as x")
    ws.model("my-stage.my model", f"select * from {ref('my-stage.order')}", primary_key_fields=["x"])
    ws.model("my_stage.Zoë", f"select * from {ref('my-stage.my model')}")
    ws.model("my_stage.order", f"select * from {ref('my_stage.Zoë')} join {ref('my-stage.order')} o using (x)", "view")
    ws.run()
    ws.run()
    assert ws.rows('my_stage."order"') == [(1,)]


def test_a_task_name_stays_text(ws):
    name = "it's \\'); --"
    ws.model("s.a", "select '{{ TaskID }}' as task")
    ws.run("--task-name", name)
    assert ws.column("s.a") == [name]


def test_a_script_is_one_transaction(ws):
    ws.sql("create schema s; create table s.log (note text)")
    ws.model("s.log", "begin; insert into {{ this() }} values ('a;b'); -- one; two\ncommit;", "custom")
    ws.run()
    ws.model("s.log", f"begin;\ninsert into s.log values ('lost');\n{BROKEN};\ncommit", "custom")
    assert "log.sql:3: " in ws.run(status=1)
    assert ws.column("s.log") == ["a;b"]


def test_a_script_may_commit_midway(ws):
    script = f"create table s.log as select 1 as x; commit; insert into s.log values (2); {BROKEN}"
    ws.model("s.log", script, "custom")
    ws.run(status=1)
    assert ws.column("s.log") == [1]


def test_a_scripts_temporary_tables_and_settings_end_with_it(ws):
    script = "create temporary table scratch as select 1 as x; set TimeZone = 'Asia/Tokyo';"
    ws.model("s.first", script, "custom")
    ws.model("s.second", f"-- {ref('s.first')}\n{script}", "custom")
    ws.model("s.zone", f"select current_setting('TimeZone') as zone -- {ref('s.second')}")
    ws.run("--threads", "1")
    assert ws.column("s.zone") != ["Asia/Tokyo"]


def test_the_record_of_a_build(ws):
    ws.model("s.a", "select 1 as x", "incremental")
    ws.run()
    assert ws.sql("select model, format_version, materialization from _teal.models") == [("s.a", 2, "incremental")]
    ws.sql("update _teal.models set format_version = 3")
    assert "Upgrade teal-dagster" in ws.run(status=1)
    assert ws.column("s.a") == [1]


@pytest.mark.parametrize(
    "sql", ["select cast('{{ ENV('API_TOKEN') }}' as int) as x", "select '{{ ENV('API_TOKEN') }}' x y"]
)
def test_a_secret_stays_out_of_output_and_history(ws, monkeypatch, sql):
    monkeypatch.setenv("API_TOKEN", "tok-4711-" + "abcdef" * 30)
    ws.model("s.a", sql)
    assert "tok-4711" not in ws.cli("run", "--log-level", "debug", status=1) + ws.cli("compile", "s.a")
    assert not [path for path in (ws.root / ".teal").rglob("*") if path.is_file() and b"tok-4711" in path.read_bytes()]


def test_a_script_with_an_open_quote_fails(ws):
    ws.model("s.a", "BEGIN TRANSACTION;\ncreate table s.a as select 'it's' as x;\nCOMMIT;", "custom")
    assert "a.sql:2: " in ws.run(status=1)


def test_a_selection_with_a_gap_keeps_its_order(ws):
    ws.model("s.a", "select 1 as x")
    ws.model("s.b", f"select * from {ref('s.a')}", "view")
    ws.model("s.c", f"select * from {ref('s.b')}")
    ws.run()
    ws.model("s.a", "select cast(min(i) as int) as x from generate_series(2, 900000) t(i)")
    ws.run("--exclude", "s.b")
    assert ws.column("s.c") == [2]
    ws.model("s.a", BROKEN)
    assert ws.statuses("--exclude", "s.b", status=1) == {"s.a": "failed", "s.c": "skipped"}


def test_a_part_of_a_long_secret_is_masked_too(pg, monkeypatch):
    monkeypatch.setenv("API_TOKEN", token := "sk" + "".join(f"{number}x" for number in range(40)))
    pg.model("s.a", "select cast('[1, {{ ENV('API_TOKEN') }}' as json) as x")
    output = pg.run(status=1)
    assert not any(token[at : at + 16] in output for at in range(len(token) - 16))
