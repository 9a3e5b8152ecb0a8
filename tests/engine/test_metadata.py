"""What Dagster shows of a project, and how users adjust it."""

import dagster as dg
import duckdb
import pytest
from dagster_runs import execute, lineage, parents, recorded
from workspace import ref

from teal_dagster import TealError, TealTranslator, teal_definitions


def test_an_asset(duck):
    duck.model("s.a", "select '```' as x, '{{ ENV('API_TOKEN', 'tok-4711') }}' as y", "view", description="**Bold**")
    spec = duck.definitions().resolve_assets_def(["s", "a"]).get_asset_spec()
    assert (spec.description, spec.group_name, spec.kinds) == ("**Bold**", "s", {"duckdb", "view"})
    assert spec.metadata["dagster/table_name"] == "s.a"
    assert spec.metadata["dagster/code_references"].code_references[0].file_path == str(
        duck.root / "assets/models/s/a.sql"
    )
    source = spec.metadata["teal/source"].value
    assert source.startswith("````sql\n")
    assert "ENV('API_TOKEN', '***')" in source


def test_a_materialization(ws, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "tok-4711")
    sql = "select 1 as id, length('{{ ENV('API_TOKEN') }}') > 0 as ok"
    ws.model("s.a", sql, "incremental", columns=[{"name": "id", "description": "The key."}])
    ws.model("s.bomb", f"select cast('x' || id as int) as x from {ref('s.a')} where cast('x' || id as int) > 0", "view")
    ws.run()
    result = ws.materialize()
    facts = recorded(result, "s__a")
    assert (facts["dagster/row_count"], facts["teal/rows_written"]) == (2, 1)
    columns = [(one.name, one.type.lower(), one.description) for one in facts["dagster/column_schema"].columns]
    assert columns == [("id", "integer", "The key."), ("ok", "boolean", None)]
    assert "length('***')" in facts["teal/sql"]
    assert "dagster/row_count" not in recorded(result, "s__bomb")


def test_lineage_through_stars_ctes_and_databases(pair):
    pair.sql('create schema raw; create table raw.orders as select 1 as id, 2 as net, 3 as "Tax Due"')
    pair.model("s.a", "select * from raw.orders")
    sql = (
        f'with c as (select * from {ref("s.a")}) select id, net + "Tax Due" as gross, count(*) over (), 1 as one from c'
    )
    pair.model("t.b", sql, connection="other")
    pair.model(
        "t.v", f"select a.id, b.* from {ref('s.a')} a, (select gross from {ref('t.b')}) b;", "view", connection="other"
    )
    result = pair.materialize()
    assert lineage(result, "s__a") == {name: {f"raw/orders:{name}"} for name in ("id", "net", "Tax Due")}
    assert list(lineage(result, "t__b").values()) == [{"s/a:id"}, {"s/a:net", "s/a:Tax Due"}, set(), set()]
    assert lineage(result, "t__v") == {"id": {"s/a:id"}, "gross": {"t/b:gross"}}


def test_lineage_from_a_file_and_sql_that_sqlglot_cannot_parse(duck):
    duck.write("in.csv", "x,y\n1,2\n")
    duck.model("s.a", "select *, x + 1 as z from read_csv('in.csv')")
    duck.model("s.odd", f"select x from {ref('s.a')} where 5! > 1")
    result = duck.materialize()
    assert result.success
    assert lineage(result, "s__a") == {name: {f"files/in.csv:{origin}"} for name, origin in ["xx", "yy", "zx"]}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "with orders as (select 1) select * from orders, Raw.Orders join bare using (x), range(3)",
            "raw/orders main/bare",
        ),
        (
            "select * from read_parquet(['./a/b.parquet', 'c.parquet']), 'd.csv'",
            "files/a/b.parquet files/c.parquet files/d.csv",
        ),
        ("select * from read_json('https://me:pw@example.com/a.json?sig=1')", "files/https/example.com/a.json"),
        ("select * from s.other, information_schema.tables, {{ this() }}", "s/other"),
        ("select 1 {% if IsIncremental() %} from raw.late {% endif %}", "raw/late"),
        ("create temp table t as select * from raw.a; insert into app.b select * from t", "raw/a"),
        ("select from from", ""),
        ("select * from (select x from s.other where x in (1, 2)) a, -- it's\n raw.b", "raw/b s/other"),
        ("select * from (s.other o join raw.c on true), (raw.d join s.other on true)", "raw/c raw/d s/other"),
        ("select (select 1 from raw.e), ',' from s.other order by 1, 2", "raw/e s/other"),
    ],
)
def test_sources(duck, sql, expected):
    duck.model("s.other", "select 1")
    duck.model("s.a", sql)
    assert parents(duck.definitions(), "s", "a") == set(expected.split())


def test_a_users_asset_with_a_sources_key_runs_first_on_the_open_file(duck):
    duck.model("s.first", "select 1 as x")
    duck.model("s.a", "select * from raw.orders", asset_deps=["ingest/ready"])

    @dg.asset(key=["raw", "orders"], deps=[["s", "first"]])
    def like_dlt():
        with duckdb.connect(duck.root / "store/default_db.duckdb") as connection:
            connection.execute("create schema raw; create table raw.orders as select 7 as x")

    definitions = duck.definitions(dg.Definitions(assets=[like_dlt]))
    assert parents(definitions, "s", "a") == {"raw/orders", "ingest/ready"}
    assert execute(definitions)[0].success
    assert duck.column("s.a") == [7]


class Renaming(TealTranslator):
    def get_asset_spec(self, data):
        if data.source:
            return data.spec.replace_attributes(key=dg.AssetKey(["loaded", data.source.parts[-1]]))
        eager = dg.AutomationCondition.eager()
        return data.spec.replace_attributes(
            key=dg.AssetKey(data.model.table), group_name="all", automation_condition=eager
        )


def test_a_translator(duck):
    duck.sql("create table orders as select 1 as x")
    duck.model("s.a", "select * from orders", columns=[{"name": "x", "tests": ["unique"]}])
    duck.model("s.b", f"select * from {ref('s.a')}")
    definitions = duck.definitions(translator=Renaming())
    assert (parents(definitions, "a"), parents(definitions, "b")) == ({"loaded/orders"}, {"a"})
    assert definitions.resolve_assets_def("b").get_asset_spec().automation_condition
    result = definitions.resolve_job_def("shop").execute_in_process()
    assert lineage(result, "s__b") == {"x": {"a:x"}}
    duck.model("t.a", "select 1")
    with pytest.raises(TealError, match=r"s\.a and t\.a one key"):
        duck.definitions(translator=Renaming())


def test_two_projects_in_one_location(workspace_on):
    workspaces = {name: workspace_on("duckdb", folder=name) for name in ("east", "west")}
    for name, workspace in workspaces.items():
        workspace.profile["schedules"] = [{"name": "nightly", "cron": "@daily"}]
        workspace.write("in.csv", f"side\n{name}\n")
        workspace.model("s.a", "select * from 'in.csv'", columns=[{"name": "side", "tests": ["unique"]}])
    definitions = dg.Definitions.merge(
        *(teal_definitions(one.root, key_prefix=name) for name, one in workspaces.items())
    )
    dg.Definitions.validate_loadable(definitions)
    assert execute(definitions)[0].success
    assert [workspace.column("s.a") for workspace in workspaces.values()] == [["east"], ["west"]]


def test_the_tests_job_and_one_check_alone(duck):
    duck.model("s.first", "select 1 as x")
    duck.model(
        "s.a",
        f"select * from {ref('s.first')}",
        "incremental",
        columns=[{"name": "x", "tests": ["unique", "not_null"]}],
    )
    duck.test("root.none", f"select * from {ref('s.a')} where false")
    duck.run()
    definitions = duck.definitions()
    result = definitions.resolve_job_def("shop_tests").execute_in_process()
    assert {one.check_name for one in result.get_asset_check_evaluations()} == {
        "x__unique",
        "x__not_null",
        "root__none",
    }
    for name in ("x__unique", "root__none"):
        alone = duck.materialize(selection=dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey(["s", "a"]), name)))
        assert [one.check_name for one in alone.get_asset_check_evaluations()] == [name]
    assert duck.column("s.a") == [1]


def test_frames_path(duck, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMES", f"file://{tmp_path}/shared")
    duck.config["frames_path_env"] = "FRAMES"
    duck.python("s.a", "return 1")
    assert duck.materialize().success
    assert [path.match("s.a.*.arrow") for path in tmp_path.glob("shared/**/*.*")] == [True]


def test_a_cte_may_have_the_name_of_the_table_that_it_reads(duck):
    duck.sql("create table orders as select 1 as id; create table later as select 2 as n")
    duck.model("s.a", "with orders as (select * from orders) select id from orders")
    duck.model("s.b", "with one as (select n from later), later as (select 3 as m) select * from one, later")
    duck.model("s.c", "select n from (with later as (select 1 as m) select m from later) as q, later")
    definitions, result = duck.definitions(), duck.materialize()
    assert [parents(definitions, "s", name) for name in "abc"] == [{"main/orders"}, {"main/later"}, {"main/later"}]
    assert lineage(result, "s__a") == {"id": {"main/orders:id"}}
    assert lineage(result, "s__b") == {"n": {"main/later:n"}, "m": set()}


def test_a_stage_may_be_named_lineage(ws):
    ws.model("lineage.t0", "select 1 as id")
    again = "{% if IsIncremental() %} union all select id from {{ this }} {% endif %}"
    ws.model("lineage.b", f"select id from {ref('lineage.t0')} {again}", "incremental")
    ws.run()
    assert lineage(ws.materialize(), "lineage__b") == {"id": {"lineage/t0:id"}}


def test_metadata_that_cannot_be_made_fails_no_model(duck):
    class Strict(TealTranslator):
        def get_asset_spec(self, data):
            if data.source:
                return data.spec.replace_attributes(key={"raw.first": "first"}[data.source.name])
            return data.spec

    duck.sql("create schema raw; create table raw.first as select 1 as x; create table raw.second as select 2 as x")
    duck.model("s.a", "select x from raw.{{ 'first' if TaskID == 'TaskID' else 'second' }}")
    definitions = duck.definitions(translator=Strict())
    result = dg.materialize(definitions.assets, resources=definitions.resources)
    facts = recorded(result, "s__a")
    assert (duck.column("s.a"), facts["dagster/row_count"]) == ([2], 1)
    assert {"dagster/column_schema", "dagster/column_lineage"} & facts.keys() == {"dagster/column_schema"}


def partition_facts(result):
    events = result.asset_materializations_for_node("s__a")
    return {one.partition: {key: entry.value for key, entry in one.metadata.items()} for one in events}


def counts(result):
    return {key: facts["dagster/partition_row_count"] for key, facts in partition_facts(result).items()}


def between(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def test_each_partition_has_its_own_row_count(ws):
    ws.profile["partitions"] = {"every": "day", "start": "2024-03-29", "timezone": "Europe/Berlin"}
    moments = ["03-28 23:00", "03-30 22:59", "03-30 23:00", "03-31 12:00", "03-31 21:59", "04-01 22:00"]
    rows = ", ".join(f"(timestamptz '2024-{moment}:00+00')" for moment in moments)
    ws.model("s.a", f"select * from (values {rows}) v(seen)", "incremental", partition_by="seen")

    due = ws.materialize(tags={"dagster/partition": "2024-03-31", "teal/catch_up_to": "2024-03-31"})
    assert counts(due) == {"2024-03-29": 1, "2024-03-30": 1, "2024-03-31": 3}
    expected = {"2024-03-31": 3, "2024-04-01": 0, "2024-04-02": 1}
    backfill = ws.materialize(tags=between("2024-03-31", "2024-04-02"))
    assert counts(backfill) == expected
    first, _, last = partition_facts(backfill).values()
    assert first.keys() == {"dagster/partition_row_count"}
    assert (last["dagster/row_count"], last["teal/rows_written"]) == (6, 4)
    assert last["teal/partitions"] == "2024-03-31..2024-04-02"

    config = {"resources": {"teal": {"config": {"changed": True}}}}
    for _ in range(2):
        again = ws.materialize(tags=between("2024-03-31", "2024-04-02"), run_config=config)
    assert counts(again) == expected
    assert all(facts["teal/unchanged"] for facts in partition_facts(again).values())


def test_row_counts_of_more_partitions_than_one_query_takes(anywhere):
    anywhere.profile["partitions"] = {"every": "day", "start": "2022-01-01"}
    days = ["2022-01-01", "2023-05-15", "2023-05-16", "2023-05-16"]
    sql = " union all ".join(f"select cast('{day}' as date) as seen" for day in days)
    anywhere.model("s.a", sql, "incremental", partition_by="seen")
    found = counts(anywhere.materialize(tags=between("2022-01-01", "2023-05-16")))
    assert len(found) == 501
    assert {key: rows for key, rows in found.items() if rows} == {"2022-01-01": 1, "2023-05-15": 1, "2023-05-16": 2}


def test_hourly_row_counts_at_the_edges_of_an_hour(anywhere):
    anywhere.profile["partitions"] = {"every": "hour", "start": "2024-01-01 22:00"}
    moments = ["01 22:00:00.0", "01 22:59:59.999999", "02 00:00:00.0", "02 00:59:59.999999", "02 01:00:00.0"]
    anywhere.write("assets/seeds/s/moments.csv", "seen\n" + "".join(f"2024-01-{one}\n" for one in moments))
    anywhere.model("s.a", f"select * from {ref('s.moments')}", "incremental", partition_by="seen")
    due = anywhere.materialize(tags=dict.fromkeys(["dagster/partition", "teal/catch_up_to"], "2024-01-02-01:00"))
    assert list(counts(due).values()) == [2, 0, 2, 1]


def test_lineage_goes_by_name_and_is_also_a_table(ws):
    ws.model("s.a", 'select 1 as id, 2 as net, 3 as "a|*b*"')
    ws.model("s.b", f'select id, net + "a|*b*" as gross_sum, 1 as one from {ref("s.a")}', "incremental")
    ws.run()
    ws.model("s.b", f'select 1 as one, net + "a|*b*" as gross_sum, id from {ref("s.a")}', "incremental")
    assert recorded(ws.materialize(), "s__b")["teal/column_lineage"].splitlines()[2:] == [
        "| id | s/a | id |",
        r"| gross_sum | s/a | a\|\*b\* |",
        "| gross_sum | s/a | net |",
        "| one |  |  |",
    ]


def test_the_columns_that_scd2_adds_have_no_source(duck):
    duck.write("in.csv", "id,x\n1,2\n")
    duck.model("s.a", "select * from 'in.csv'", "incremental", strategy="scd2", primary_key_fields=["id"])
    assert lineage(duck.materialize(), "s__a") == {name: {f"files/in.csv:{name}"} for name in ("id", "x")}


def shown(definitions):
    """The description of each asset that is neither built here nor hidden as a stub."""
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    nodes = [graph.get(key) for key in graph.external_asset_keys]
    return {node.key.to_user_string(): node.description for node in nodes if not node.assets_def.is_auto_created_stub}


def test_sources_are_shown_until_another_asset_takes_the_key(duck):
    duck.model("s.a", "select * from raw.orders, 'in/*.csv'")
    files = {"files/in/*.csv": r"The files in/\*.csv, which this project reads and does not build."}
    table = "The table raw.orders on the connection default, which this project reads and does not build."
    ours = teal_definitions(duck.root)
    assert shown(ours) == {**files, "raw/orders": table}

    @dg.asset(key=["raw", "orders"])
    def loaded(): ...

    for theirs in (
        dg.Definitions(assets=[loaded]),
        dg.Definitions(schedules=[dg.ScheduleDefinition(name="load", target=loaded, cron_schedule="@daily")]),
    ):
        assert shown(dg.Definitions.merge(ours, theirs)) == files
        assert shown(dg.Definitions.merge(theirs, dg.Definitions.merge(ours))) == files
    described = dg.AssetSpec(["raw", "orders"], description="Mine")
    assert shown(dg.Definitions(assets=[*ours.assets, described], resources=ours.resources))["raw/orders"] == "Mine"
    assert shown(duck.definitions(teal_definitions(duck.root, key_prefix="west")))["raw/orders"] == table
    mapped = dg.map_asset_specs(lambda spec: spec.replace_attributes(description="Mapped"), ours.assets)
    assert shown(dg.Definitions(assets=[*mapped, loaded], resources=ours.resources)) == dict.fromkeys(files, "Mapped")
