"""Declared sources."""

import dagster as dg
import pytest
from dagster_runs import parents
from workspace import ref

MERGE = {"materialization": "incremental", "strategy": "merge", "primary_key_fields": ["id"]}


def test_a_role_that_can_only_select_feeds_duckdb(workspace_on, postgres):
    ws = workspace_on("duckdb", "postgres")
    config = ws.connections["other"]["config"]
    ws.connections["shop"] = {"type": "postgres", "config": postgres.reader(config)}
    ws.sql(
        f"""create schema app; create table app.orders(id int, amount numeric, rate numeric, at timestamptz);
        insert into app.orders values (1, 2.5, 2, now() - interval '1 hour');
        create view app.v as select * from app.orders; create materialized view app.m as select * from app.orders;
        grant usage on schema app to reader; grant select on all tables in schema app to reader;
        revoke temp on database {config["database"]} from public;
        alter database {config["database"]} set timezone = 'Asia/Tokyo'""",
        "other",
    )
    columns = [{"name": "id", "tests": ["unique", {"references": "s.ids.id", "severity": "warn"}]}]
    orders = {"name": "app.orders", "freshness": {"column": "at", "error_after": "2h"}, "columns": columns}
    ws.profile["sources"] = [one | {"connection": "shop"} for one in (orders, {"name": "app.v"}, {"name": "app.m"})]
    ws.model("s.ids", "select id from {{ Source('app.v') }} union select id from {{ Source('app.m') }}")
    sql = 'select id, amount * rate as total, "at" from {{ Source("app.orders", since="at") }}'
    ws.model("s.a", sql, columns=[{"name": "id", "tests": [{"references": "app.orders.id"}]}], **MERGE)
    assert set(ws.statuses().values()) == {"ok"}
    assert {name for name, status in ws.statuses("--changed").items() if status == "ok"} == {
        "source:app.orders.freshness"
    }

    ws.sql("insert into app.orders values (2, 1 / 3.0, 1 / 7.0, now())", "other")
    assert "Fix them with 'type' in the source's 'columns'" in ws.run("--select", "s.a", status=1)
    columns += [{"name": name, "type": "decimal(18, 4)"} for name in ("amount", "rate")]
    ws.save()
    assert ws.statuses("--env", "dev")["s.a"] == ws.statuses("--select", "source:app.orders+")["s.a"] == "ok"
    for table in ("s.a", "s__dev.a"):
        assert ws.texts(f"select id, round(total, 4) from {table}") == ["1|5.0000", "2|0.0476"]
    assert "No mistakes" in ws.cli("check", "--connections")
    assert "only read" in ws.cli("drop", "source:app.orders", "--yes", status=2)
    assert "[source:app.orders] format=table" in ws.cli("explain")
    assert "2.5" in ws.cli("show", "source:app.orders")


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_source_and_a_model_of_one_name_are_two_assets(workspace_on, is_declared):
    ws = workspace_on("duckdb", "duckdb")
    source = {"name": "app.orders", "connection": "other", "description": "From the shop."}
    ws.profile["sources"] = [source] * is_declared
    ws.model("s.raw", "select * from app.orders", connection="other")
    ws.model("app.orders", f"select * from {ref('s.raw')}")
    definitions = ws.definitions()
    assert parents(definitions, "s", "raw") == {"sources/app/orders"}
    node = definitions.resolve_asset_graph().get(dg.AssetKey(["sources", "app", "orders"]))
    assert (node.description == "From the shop.") == is_declared


def test_a_schedules_job_runs_the_tests_that_guard_its_sources(duck):
    duck.sql("create schema app; create table app.orders as select null::int as id")
    duck.profile["sources"] = [
        {"name": "app.orders", "blocking": True, "columns": [{"name": "id", "tests": "not_null"}]}
    ]
    duck.profile["schedules"] = [{"name": "nightly", "cron": "0 2 * * *", "select": "s.a"}]
    duck.model("s.a", "select * from {{ Source('app.orders') }}")
    result = duck.definitions().resolve_job_def("shop_on_nightly").execute_in_process(raise_on_error=False)
    assert ([one.passed for one in result.get_asset_check_evaluations()], duck.tables("s")) == ([False], {})


@pytest.mark.parametrize(
    ("sql", "profile", "expected"),
    [
        ("{{ Source('app.order') }}", {}, "a.sql:1: No source is named 'app.order'. Did you mean 'app.orders'?"),
        ("{{ Source('app.orders', since='v') }}", {}, "needs an incremental model"),
        ("{{ Source('app.orders', since='v') }}", {"materialization": "incremental"}, "would append them twice"),
        ("{{ Source('app.orders', since='v') }}, {{ Source('app.orders') }}", MERGE, "the same 'since'"),
        ("{{ Source('app.orders', after='v') }}", MERGE, "wrong arguments"),
    ],
)
def test_mistakes(duck, sql, profile, expected):
    duck.profile["sources"] = [{"name": "app.orders"}]
    duck.model("s.a", f"select * from {sql}", **profile)
    assert expected in duck.cli("check", status=2)
