"""A model that SQL names without Ref is a dependency."""

import pytest
from dagster_runs import lineage, parents
from workspace import ref

from teal_dagster import load_project


def test_the_named_model_is_built_first(anywhere, monkeypatch):
    anywhere.model("s.z", 'select {{ ENV("X", "1") }} as x')
    anywhere.model("s.a", "select x\nfrom s.z")
    anywhere.run("--threads", "1")
    monkeypatch.setenv("X", "2")
    assert "suggestion" not in anywhere.run("--select", "+s.a")
    assert anywhere.texts("select x from s.a") == ["2"]
    suggestion = 'assets/models/s/a.sql:2: s.z is a model, so it is built first. Write {{ Ref("s.z") }}.'
    assert suggestion in anywhere.cli("check")


@pytest.mark.parametrize(
    ("sql", "upstreams"),
    [
        ('select * from "s" . "z"', ["s.z"]),
        ("select * from range(1), S.Z", ["s.z"]),
        ("select * from default_db.s.z", ["s.z"]),
        ('select * from "my-stage"."my z"', ["my-stage.my z"]),
        ("select * from s.{{ 'Z'|lower }}", ["s.z"]),
        ("select * from {{ ENV('TABLE') }}", ["s.z"]),
        ("select 1 {% if IsIncremental() %} from s.z {% endif %}", ["s.z"]),
        ("select 1 {% if Input.more is defined %} from s.z {% endif %}", ["s.z"]),
        ("select {{ Input.n }} from s.z -- from main.orders", ["s.z"]),
        ("select ((( from s.z", ["s.z"]),
        ("{% include 'part.sql' %}", ["s.z"]),
        ("with orders as (select * from orders) select * from orders", ["main.orders"]),
        ("with orders as (select 1) select * from orders", []),
        ("with recursive orders as (select 1 union select * from orders) select * from orders", []),
        ("select 'from s.z', extract(year from s.z) from raw.t as s -- join s.z", []),
        ("select 1 is distinct from s.z from raw.t as s", []),
        ("select * from raw.t, lateral (select * from s.z), s . z", ["s.z"]),
        ("select * from attached.s.z", []),
        ("select * from s.a", []),
    ],
)
def test_what_counts_as_naming(duck, monkeypatch, sql, upstreams):
    monkeypatch.setenv("TABLE", "s.z")
    duck.write("part.sql", "select * from s.z")
    for name in ("s.z", "main.orders", "my-stage.my z"):
        duck.model(name, "select 1 as x")
    duck.model("s.a", sql, "incremental")
    assert list(load_project(duck.root).models["s.a"].upstreams) == upstreams


def test_a_table_of_that_name_in_another_database_is_no_model(workspace_on):
    ws = workspace_on("duckdb", "postgres")
    ws.sql("create schema s; create table s.z as select 7 as x", at="other")
    ws.model("s.z", "select 1 as x")
    ws.model("t.a", "select x from s.z", connection="other")
    assert ws.statuses("--select", "+t.a") == {"t.a": "ok"}
    assert ws.column("t.a", at="other") == [7]
    assert parents(ws.definitions(), "t", "a") == {"sources/s/z"}


def test_a_circle_is_left_open_with_a_warning(duck):
    duck.sql("create schema s; create table s.b as select 1 as x")
    duck.model("s.a", "select x + 1 as x from s.b")
    duck.model("s.b", "select x from s.a, s.z")
    duck.model("s.z", "select 1 as y")
    assert "a.sql:1: This names s.b, which is built after s.a" in duck.run()
    assert duck.column("s.b") == [2]


def test_tests_wait_for_what_they_name(duck):
    duck.model("s.a", "select 1 as x", tests=[{"name": "s.gate", "blocking": True}, "s.later"])
    duck.model("s.y", f"select x from {ref('s.a')}")
    duck.model("s.z", "select 1 as x")
    duck.test("s.gate", "select x from {{ this }} except select x from s.z")
    duck.test("s.later", "select x from s.a except select x from s.y")
    assert set(duck.statuses("--threads", "1").values()) == {"ok"}


def test_check_and_lineage_follow_the_name(duck):
    duck.model("s.z", "select 1 as x")
    duck.model("s.a", "select x as y from s.z")
    assert lineage(duck.materialize(), "s__a") == {"y": {"s/z:x"}}
    duck.model("s.a", "select nope from s.z")
    assert "nope" in duck.cli("check", status=2)
