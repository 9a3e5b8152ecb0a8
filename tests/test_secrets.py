"""A planted password and token appear in nothing that is shown or kept."""

import os
import subprocess
from urllib.parse import quote

import pytest
from cluster import PASSWORD
from dagster_runs import lineage, parents, recorded
from workspace import BIN, ref

TOKEN = "tok-0815-planted"
# The password's end, which no quoting changes.
PLANTED = (TOKEN, PASSWORD[-9:])
ENV = '{{ ENV("API_TOKEN") }}'
CHATTY = """
import logging, os, sys
token, password = os.environ["API_TOKEN"], os.environ["DB_LOGIN"]
print("printed", token, password)
print("complained", token, file=sys.stderr)
ctx.log.info("logged %s", token)
try:
    raise ValueError(token)
except ValueError:
    ctx.log.exception("caught")
"""


def assert_clean(ws, output, *folders):
    assert not [line for line in output.splitlines() if any(secret in line for secret in PLANTED)]
    for path in (path for folder in (ws.root, *folders) for path in folder.rglob("*") if path.is_file()):
        # The database holds what the models select.
        if path.parent.name != "store":
            assert not [secret for secret in PLANTED if secret.encode() in path.read_bytes()], path


@pytest.fixture
def planted(workspace_on, monkeypatch):
    ws = workspace_on("duckdb", "postgres")
    config = ws.connections["other"]["config"]
    monkeypatch.setenv("API_TOKEN", TOKEN)
    monkeypatch.setenv("DB_LOGIN", config.pop("password"))
    config["password_env"] = "DB_LOGIN"
    for stage, at in {"d": "default", "p": "other"}.items():
        columns = [{"name": "x", "tests": [{"accepted_values": ["a"], "severity": "warn"}]}]
        ws.model(f"{stage}.good", f"select '{ENV}' as x, 1 as \"{ENV}\"", connection=at, columns=columns)
        ws.test(f"{stage}.rows", f"select * from {ref(f'{stage}.good')}", connection=at)
    ws.python("d.chatty", CHATTY)
    return ws


def add_failures(ws):
    for stage, at in {"d": "default", "p": "other"}.items():
        ws.model(f"{stage}.bad_cast", f"select cast('{ENV}' as int) as x", connection=at)
        ws.model(f"{stage}.bad_name", f'select "{ENV}"', connection=at)
        twice = f"select '{ENV}' as x from generate_series(1, 2)"
        ws.model(f"{stage}.bad_key", twice, connection=at, primary_key_fields=["x"])
    ws.model("d.bad_file", f"select * from read_csv('missing/{ENV}.csv')")
    ws.python("d.raises", "import os\nraise ValueError(os.environ['API_TOKEN'], os.environ['DB_LOGIN'])")
    ws.python("d.refuses", "import os, dagster\nraise dagster.Failure(os.environ['API_TOKEN'])")
    ws.connections["down"] = {"type": "postgres", "config": {**ws.connections["other"]["config"], "user": "nobody"}}
    ws.model("p.unreachable", "select 1 as x", connection="down")


@pytest.mark.slow
def test_our_commands(planted):
    ws = planted
    output = ws.cli("run", "--log-level", "debug") + ws.cli("gen") + ws.cli("check")
    output += "".join(ws.cli("explain", "--format", form) for form in ("text", "json", "mermaid"))
    for name in ("d.good", "p.good", "d.rows", "p.rows"):
        output += "".join(ws.cli(command, name) for command in ("show", "compile"))
    add_failures(ws)
    output += ws.cli("run", "--log-level", "debug", "--log-output", "json", status=1) + ws.cli("check", status=2)
    for name in ("d.bad_cast", "p.bad_cast", "d.bad_name", "p.bad_name", "d.bad_file", "p.unreachable"):
        output += ws.cli("show", name, "--query", status=1)
    assert "printed ***" in output
    assert_clean(ws, output)


@pytest.mark.slow
def test_dagsters_own_command(planted, tmp_path):
    ws, home = planted, tmp_path / "home"
    add_failures(ws)
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    file = ws.write("definitions.py", "from teal_dagster import teal_definitions\ndefs = teal_definitions('.')")
    command = [BIN / "dagster", "asset", "materialize", "-f", file, "--select", "*"]
    environment = os.environ | {"DAGSTER_HOME": str(home)}
    done = subprocess.run(command, cwd=ws.root, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert any("printed" in path.read_text() for path in home.rglob("*.out")), done.stderr
    assert_clean(ws, done.stdout + done.stderr, home)


@pytest.mark.parametrize("form", [f"host=x password={PASSWORD}", f"postgres://me:{quote(PASSWORD, safe='')}@x"])
def test_compile_masks_a_password_inside_another_variable(pg, monkeypatch, form):
    monkeypatch.setenv("TARGET", form)
    pg.model("s.a", "select '{{ ENV('TARGET') }}' as target")
    assert pg.cli("compile", "s.a") in (
        "select 'host=x password=***' as target\n",
        "select 'postgres://me:***@x' as target\n",
    )


def test_masking_changes_no_path_of_a_pipeline(duck, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "customer")
    source = "input: [{name: rows, format: csv, path: store/customer_map.csv}]"
    target = "output: [{name: rows, format: csv, path: 'out/${SORT_KEY}_map.csv'}]"
    duck.model("s.a", "select 1 as x")
    duck.write("assets/pipelines/p.yaml", f"version: '3.0'\n{source}\n{target}")
    assert parents(duck.definitions(), "p", "rows") == {"files/store/customer_map.csv"}


def test_every_escaped_form_is_masked(anywhere, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "zq1'zq2\\zq3\"zq4`zq5é")
    as_json = """'{{ {"token": ENV("API_TOKEN")}|tojson }}'"""
    anywhere.model("s.a", f"select '{ENV}' as x, {as_json} as y", tests=[{"name": "s.rows", "severity": "warn"}])
    anywhere.test("s.rows", f"select * from {ref('s.a')}")
    anywhere.test("s.shown", f"""select 1 as "{ENV}", e'{ENV}', `{ENV}`, $$'{ENV}'$$""")
    output = anywhere.cli("compile", "s.a") + anywhere.cli("compile", "s.shown")
    (anywhere.root / "assets/tests/s/shown.sql").unlink()
    result = anywhere.materialize()
    assert recorded(result, "s__a")["teal/sql"] == """```sql\nselect '***' as x, '{"token": "***"}' as y\n```"""
    assert "zq" not in output + repr(result.all_events)


@pytest.mark.parametrize("is_set", [False, True])
def test_masking_changes_no_name(duck, monkeypatch, is_set):
    if is_set:
        monkeypatch.setenv("SORT_KEY", "customer")
    duck.sql("create schema raw; create table raw.customer_map as select 1 as customer, 2 as customer_id")
    duck.sql("create table raw.customer as select 3 as n")
    duck.write("store/customer_2024.csv", "m\n4")
    tables = "raw.customer_map, raw.customer, 'store/customer_{{ 2024 }}.csv'"
    duck.model("s.customers", f"""select customer_map.* from {tables} order by {{{{ ENV("SORT_KEY", "customer") }}}}""")
    sources = {"raw/customer_map", "raw/customer", "files/store/customer_2024.csv"}
    assert parents(duck.definitions(), "s", "customers") == sources
    assert lineage(duck.materialize(), "s__customers")["customer_id"] == {"raw/customer_map:customer_id"}
    assert "from raw.customer_map, raw.customer," in duck.cli("compile", "s.customers")
    duck.cli("gen")
    assert "***" not in duck.cli("explain") + (duck.root / "docs/README.md").read_text()
    assert "customer_id" in duck.cli("show", "s.customers")
