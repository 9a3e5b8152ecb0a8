"""A planted password and token appear in nothing that is shown or kept."""

import os
import subprocess

import pytest
from cluster import PASSWORD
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
