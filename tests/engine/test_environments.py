"""Environments: what is built, what is read, and that production stays as it is."""

import hashlib
import json

import pytest
from workspace import ref

from teal_dagster import teal_definitions

pytestmark = pytest.mark.slow

PIPELINE = {
    "input": [{"name": "a", "format": "teal", "path": "s.a"}],
    "output": [{"name": "a", "format": "csv", "path": "out/log.csv", "mode": "append"}],
}


def every_kind(ws, value):
    ws.profile["partitions"] = {"every": "month", "start": "2024-01-01"}
    ws.profile["schedules"] = [{"name": "nightly", "cron": "0 2 * * *"}]
    key = {"primary_key_fields": ["id"]}
    a = f"select * from {ref('s.a')}"
    ws.model(
        "s.a", f"select 1 as id, {value} as v, date '2024-01-05' as day", columns=[{"name": "id", "tests": "unique"}]
    )
    ws.model("s.v", a, "view")
    ws.model("s.log", a, "incremental", is_data_framed=True)
    ws.model("s.merged", a, "incremental", strategy="merge", **key)
    ws.model("s.history", a, "incremental", strategy="scd2", **key)
    ws.model("s.daily", a, "incremental", partition_by="day")
    ws.model("t.fed", f"select * from {ref('s.log')}", "incremental", connection="other", persist_inputs=True)
    ws.model("t.far", a, "view", connection="other")
    ws.model(
        "s.own", f"drop table if exists {{{{ this() }}}}; create table {{{{ this() }}}} as {a}", "custom", in_env=True
    )
    ws.model(
        "s.send", f"create table if not exists s.sent(v int); insert into s.sent select v from {ref('s.a')}", "custom"
    )
    ws.model("s.after", "select 1 as x", raw_upstreams=["s.send"])
    ws.python("s.py", "return ctx.input['s.a'].assign(env=ctx.env)", "s.a", in_env=True)
    ws.python("s.mail", "open('mailed', 'a').write('x')", "s.a")
    ws.model("s.from_py", f"select v, env, '{{{{ Env }}}}' as also from {ref('s.py')}")
    ws.write("assets/pipelines/p.yaml", json.dumps(PIPELINE))
    ws.test("root.some", f"select * from {ref('s.v')} where v is null")


def production(ws):
    query = "select table_schema || '.' || table_name from information_schema.tables"
    query += " where table_schema in ('s', 't', '_teal')"
    tables = {(at, name): ws.rows(name, at) for at in ws.connections for (name,) in ws.sql(query, at)}
    files = (one for one in ws.root.rglob("*") if one.is_file() and not {"envs", "store", "assets"} & set(one.parts))
    return tables, {one: hashlib.sha256(one.read_bytes()).digest() for one in files if "__dev" not in str(one)}


@pytest.mark.parametrize("types", [("duckdb", "postgres"), ("postgres", "duckdb")], ids="+".join)
def test_no_command_changes_production(workspace_on, types):
    ws = workspace_on(*types)
    every_kind(ws, 1)
    ws.cli("run")
    every_kind(ws, 2)
    before = production(ws)

    def dev(*args, status=0):
        output = ws.cli(*args, "--env", "dev", status=status)
        assert "Environment: dev" in output
        return output

    assert "s.send is left out, and with it s.after" in dev("run", "--partition", "2024-01-01")
    assert ws.rows("s__dev.from_py") == [(2, "dev", "dev")]
    assert [len(ws.rows(f"s__dev.{name}")) for name in ("log", "merged", "history", "daily", "own")] == [2, 1, 2, 1, 1]
    assert [row[1] for row in ws.rows("t__dev.fed", "other")] == [1, 2]
    assert "s__dev.a" in dev("compile", "s.v")
    assert dev("show", "p.a").count("2024-01-05") == 2
    assert "s.a: unchanged" in dev("explain", "--changed")
    changed = {
        one["name"] for one in json.loads(dev("diff", "--format", "json").split("\n", 1)[1])["tables"] if one["differs"]
    }
    assert changed == {"p.a", "t.fed", "t.far", *(f"s.{name}" for name in ws.tables("s__dev")), "s.py"}
    for command in ["check --connections", "explain", "test", "show s.py", "show s.fed --query", "show root.some"]:
        dev(*command.replace("s.fed", "t.fed").split())
    for command in ["run --changed", "run --full-refresh", "history prune --older-than 0s", "diff s.a t.far"]:
        dev(*command.split())
    assert "s.history" in ws.cli("env", "list")
    for command in ["truncate s.log", "drop s.v", "drop s.py", "drop s.send"]:
        dev(*command.split(), "--yes")
    assert "No environment is that old" in ws.cli("env", "drop", "--older-than", "1h", "--yes")
    ws.sql("create table s__dev.by_hand as select 1 as x")
    assert "--yes" in ws.cli("env", "drop", "dev", status=2)
    ws.cli("env", "drop", "--older-than", "0s", "--yes")
    schemas = "select schema_name from information_schema.schemata where schema_name like '%dev'"
    assert (ws.sql(schemas), ws.sql(schemas, "other"), list(ws.tables("s__dev"))) == ([("s__dev",)], [], ["by_hand"])
    assert production(ws) == before
    assert "no environment" in ws.cli("env", "list")


def test_a_ref_reads_the_environment_only_while_its_code_stands(duck):
    def write(a, b):
        duck.model("s.a", f"select {a} as x")
        duck.model("s.b", f"select x + {b} as x from {ref('s.a')}")
        duck.model("s.c", f"select x from {ref('s.b')}")

    def c(*selections):
        output = duck.run("--env", "dev", *(f"--select={one}" for one in selections))
        return duck.column("s__dev.c")[0], "s.b is read from production" in output

    write(1, 10)
    duck.run()
    write(2, 20)
    assert c("s.c") == (11, True)
    assert c("s.b,s.c") == c("s.c") == (21, False)
    assert c("s.a,s.c") == (11, True)
    assert c() == (22, False)
    write(1, 20)
    assert c("s.c") == (11, True)
    assert c() == (21, False)
    write(1, 10)
    assert "production's rows" in duck.cli("show", "s.c", "--env", "dev")


def test_a_failed_build_leaves_no_copy_that_passes_for_the_edit(duck):
    duck.model("s.log", "select 1 as x", "incremental")
    duck.run()
    duck.model("s.log", "select cast('{{ TaskID }}' as int) as x", "incremental")
    duck.run("--env", "dev", "--task-name", "oops", status=1)
    assert "Not compared" in duck.cli("diff", "--env", "dev")
    duck.run("--env", "dev", "--task-name", "2")
    assert duck.column("s__dev.log") == [1, 2]


def test_a_model_named_without_ref_and_a_bad_name_are_refused(duck, monkeypatch):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", "select *\nfrom s.a")
    assert "b.sql:2: This names production's s.a" in duck.run("--env", "dev", status=2)
    for name in ("", "Dev", "a-b", "1a", "x" * 25):
        assert "cannot name an environment" in duck.run("--env", name, status=2)
    duck.model("s__dev.c", "select 1 as x")
    monkeypatch.setenv("TEAL_ENV", "dev")
    assert "a stage of the project" in duck.run(status=2)


def test_a_role_that_only_reads_production_and_a_view_that_blocks_nothing(pg, postgres):
    pg.model("s.a", "select 1 as x, 2 as y")
    pg.model("s.log", f"select x from {ref('s.a')}", "incremental")
    pg.run()
    config = pg.connections["default"]["config"]
    owner, role = config["user"], postgres.reader(config)["user"]
    pg.sql(f"grant create on database {config['database']} to {role}; grant usage on schema s, _teal to {role}")
    pg.sql(f"grant select on all tables in schema s, _teal to {role}")
    config["user"] = role
    pg.model("s.v", f"select * from {ref('s.a')}", "view")
    pg.model("s.log", f"select y as x from {ref('s.v')}", "incremental")
    pg.run("--env", "dev")
    assert pg.texts("select * from s__dev.log") == ["1", "2"]
    config["user"] = owner
    pg.model("s.a", "select 'one' as x")
    pg.run("--select", "s.a")


def test_definitions_have_their_own_keys_and_stopped_schedules(workspace_on):
    ws = workspace_on("duckdb", "duckdb")
    every_kind(ws, 1)
    definitions = teal_definitions(ws.root, env="pr_7")
    assert [one.default_status.value for one in definitions.schedules] == ["STOPPED"]
    graph = definitions.resolve_asset_graph()
    assert {key.path[0] for key in graph.materializable_asset_keys} == {"s__pr_7", "t__pr_7", "p__pr_7"}
    result = definitions.resolve_job_def("shop__pr_7").execute_in_process()
    assert result.success
    assert (ws.tables("s"), ws.rows("s__pr_7.from_py")) == ({}, [(1, "pr_7", "pr_7")])
    assert not (ws.root / "mailed").exists()
