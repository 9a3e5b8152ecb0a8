"""init, check, explain, show, drop, truncate, gen and clean."""

import json
import os
import pty
import subprocess
import sys

import pytest
from workspace import BIN, Workspace, ref

from teal_dagster import explain


def snapshot(workspace):
    return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}


@pytest.fixture
def starter(tmp_path):
    workspace = Workspace.__new__(Workspace)
    workspace.root = tmp_path / "my: shop"
    workspace.cli("init")
    return workspace


def test_init_gives_a_project_that_builds_and_never_overwrites(starter):
    assert "Checked the SQL of 5 of 5" in starter.cli("check")
    assert "Models: 3 ok. Tests: 2 ok." in starter.run()
    (starter.root / "profile.yaml").unlink()
    before = snapshot(starter)
    assert "already has" in starter.cli("init", status=2)
    assert snapshot(starter) == before


def test_check_finds_every_wrong_column_and_type_and_writes_nothing(duck):
    duck.model("s.a", "select 1 as amount, current_date as day")
    duck.model("s.b", f"select\n  amuont\nfrom {ref('s.a')}", "view")
    duck.model("s.c", f"select a.amount\n  + upper(day) from {ref('s.a')}")
    watermark = "{% if IsIncremental() %}\nwhere day > (select max(dy) from {{ this() }}){% endif %}"
    duck.model("s.d", f"select * from {ref('s.a')} {watermark}", "incremental")
    duck.model(
        "s.e",
        f"select * from {ref('s.a')}",
        primary_key_fields=["id"],
        columns=[{"name": "amount", "tests": [{"references": "s.a.amont"}]}],
    )
    duck.model("s.after", f"select * from {ref('s.b')}")
    duck.test("root.t", f"select * from {ref('s.a')} where\nnope")
    before = snapshot(duck)
    output = duck.cli("check", status=2)
    for expected in [
        "b.sql:2: ",
        '"amount"',
        "c.sql:2: ",
        "d.sql:2: ",
        "column 'id'",
        "Did you mean 'amount'?",
        "t.sql:2: ",
    ]:
        assert expected in output
    assert "not checked: s.after: the columns of s.b are not known" in output
    assert snapshot(duck) == before


def test_check_says_what_it_cannot_check_and_runs_no_script(duck):
    duck.model("s.script", "copy (select 1) to 'ran.csv'", "custom")
    duck.model("s.outside", "select x from raw.orders")
    duck.model("s.late_file", "select * from read_csv('not_yet.csv')")
    duck.model("s.launched", "select {{ Input.n }} as n")
    duck.python("s.py", "open('ran.csv', 'w')")
    before = snapshot(duck)
    output = duck.cli("check")
    assert (output.count("not checked: "), "0 of 5" in output) == (5, True)
    assert "1 of 5" in duck.cli("check", "--connections", "--input-data", '{"n": 1}')
    assert snapshot(duck) == before


def test_check_with_connections(pair):
    pair.sql("create schema raw; create table raw.orders as select 1 as id, sum(2) as total")
    pair.sql("select 1", "other")
    pair.model("s.a", "select * from raw.orders")
    pair.model("t.b", f"select id,\n totl from {ref('s.a')}", connection="other")
    assert "0 of 2" in pair.cli("check")
    assert "t/b.sql:2: " in pair.cli("check", "--connections", status=2)
    pair.model("t.b", f"select id, total + 1 as more from {ref('s.a')}", connection="other")
    assert "2 of 2" in pair.cli("check", "--connections")
    assert pair.sql("select 1 from information_schema.schemata where schema_name in ('s', '_teal', '_teal_s')") == []
    pair.model("s.a", "select * from raw.ordrs")
    assert "s/a.sql:1: " in pair.cli("check", "--connections", status=2)


def test_check_reports_a_connection_that_fails(pg):
    pg.connections["default"]["config"]["password"] = "wrong"
    pg.model("s.a", "select 1 as x")
    assert "config.yaml:2: Cannot open the connection 'default'" in pg.cli("check", "--connections", status=2)


def test_explain(workspace_on):
    workspace = workspace_on("duckdb", "duckdb")
    workspace.model("s.a", "select * from read_csv('in.csv'), raw.orders", "incremental", is_data_framed=True)
    workspace.model("s.b", f"select * from {ref('s.a')}", "view", columns=[{"name": "x", "tests": ["unique"]}])
    workspace.model('s.c"]', f"select * from {ref('s.a')}", "incremental", connection="other", persist_inputs=True)
    assert workspace.cli("explain").splitlines() == [
        "--- Inputs ---",
        "  [in.csv] format=csv, path=in.csv",
        "  [raw.orders] format=table, path=raw.orders",
        "",
        "--- Transformations ---",
        "  [s.a] INCREMENTAL (from: in.csv, raw.orders) connection=default",
        "  [s.b] VIEW (from: s.a) connection=default",
        '  [s.c"]] INCREMENTAL (from: s.a) connection=other, transfer=s.a (new rows)',
        "",
        "--- Outputs ---",
        "  [s.b] from=s.b, format=duckdb, mode=View, path=s.b",
        '  [s.c"]] from=s.c"], format=duckdb, mode=Append, path=s.c"]',
        "",
        "--- Tests ---",
        "  [s.b.x.unique] on=s.b, blocking",
        "",
        "Total: 2 inputs, 3 transformations, 2 outputs, 1 tests",
        "Execution waves: 3",
        "  Wave 0: in.csv, raw.orders",
        "  Wave 1: s.a",
        '  Wave 2: s.b, s.c"]',
    ]
    assert json.loads(explain(workspace.root, select="s.b", format="json"))["waves"] == [["s.b"]]
    mermaid = workspace.cli("explain", "--format", "mermaid")
    assert 'n4["s.c#34;#93;<br/>incremental"]' in mermaid
    assert "n2 -. new rows .-> n4" in mermaid
    assert workspace.definitions().resolve_job_def("shop").metadata["teal/plan"].value == explain(workspace.root)
    assert not (workspace.root / "store").exists()


def test_show(ws):
    ws.model("s.a", "select i, cast(null as text) as note from generate_series(1, 5) t(i)")
    ws.python("s.py", "return ctx.input['s.a']", "s.a")
    ws.test("s.big", f"select i from {ref('s.a')} where i > 4")
    assert "does not exist" in ws.cli("show", "s.a", status=1)
    ws.cli("run")
    for name in ("s.a", "s.py"):
        assert ws.cli("show", name, "--limit", "2", "--offset", "3") == "i  note\n-  ----\n4  NULL\n5  NULL\n"
    assert "--offset 1" in ws.cli("show", "s.a", "--limit", "1")
    assert ws.cli("show", "s.big") == "i\n-\n5\n"
    ws.model("s.b", f"select count(*) as n from {ref('s.py')}", "view")
    assert ws.cli("show", "s.b", "--query") == "n\n-\n5\n"
    assert "Did you mean 's.a'?" in ws.cli("show", "s.aa", status=2)
    assert set(ws.tables("s")) == {"a"}


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("delete from s.a; select 1", 2),
        ("delete from s.a", 2),
        ("with gone as (delete from s.a returning x) select * from gone", 2),
        ("select nextval('numbers')", 1),
    ],
)
def test_show_query_changes_nothing(ws, sql, status):
    ws.sql("create schema s; create table s.a as select 1 as x; create sequence numbers")
    ws.model("s.script", sql, "custom")
    ws.cli("show", "s.script", "--query", status=status)
    assert ws.sql("select x, nextval('numbers') from s.a") == [(1, 1)]


def test_drop_and_truncate(ws):
    ws.model("s.a", "select 1 as x")
    ws.model("s.v", "select 1 as x", "view")
    ws.run()
    assert "--yes" in ws.cli("drop", "s.a", status=2)
    assert "is a view" in ws.cli("truncate", "s.v", "--yes", status=2)
    ws.cli("truncate", "s.a", "--yes")
    ws.cli("drop", "s.v", "--yes")
    assert (ws.rows("s.a"), set(ws.tables("s"))) == ([], {"a"})
    assert "does not exist" in ws.cli("drop", "s.v", "--yes")
    assert ws.statuses("--changed") == {"s.a": "ok", "s.v": "ok"}


def test_truncating_either_end_of_a_delivery_loses_and_doubles_nothing(duck):
    duck.model(
        "s.a", "select 1 as x {% if IsIncremental() %} where false {% endif %}", "incremental", is_data_framed=True
    )
    duck.model("s.b", f"select * from {ref('s.a')}", "incremental", persist_inputs=True)
    duck.run()
    duck.cli("truncate", "s.b", "--yes")
    duck.run()
    duck.cli("truncate", "s.a", "--yes")
    assert "would be appended twice" in duck.run(status=1)
    assert duck.column("s.b") == [1]


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "left"), [(b"n\n", {"a"}), (b"y\n", set())])
def test_drop_asks_on_a_terminal(duck, answer, left):
    duck.model("s.a", "select 1 as x")
    duck.run()
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    subprocess.run([BIN / "teal-dagster", "drop", "s.a", "--project-path", duck.root], stdin=theirs, check=False)
    os.close(ours)
    os.close(theirs)
    assert set(duck.tables("s")) == left


@pytest.mark.slow
def test_gen_and_clean_touch_only_their_own_unedited_files(starter):
    for name in ("Dockerfile", "docs/graph.mmd", "cmd/main.go"):
        starter.write(name, "Teal's own")
    before = snapshot(starter)
    starter.cli("gen")
    made = {str(path.relative_to(starter.root)): text for path, text in snapshot(starter).items() if path not in before}
    assert set(made) == {"docs/README.md", "docs/graph.dagster.mmd", "definitions.py", "Dockerfile.dagster"}
    assert b"| total | Quantity times unit price. |" in made["docs/README.md"]
    assert b'USER teal\nENTRYPOINT ["teal-dagster", "run", "--ephemeral"]' in made["Dockerfile.dagster"]
    listed = subprocess.check_output(
        [BIN / "dagster", "asset", "list", "-f", starter.root / "definitions.py"],
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert b"dds/sales" in listed

    edited = starter.write("docs/README.md", made["docs/README.md"] + b"My notes\n")
    assert "kept docs/README.md" in starter.cli("gen")
    assert starter.cli("clean", "--clean-dockerfile") == "removed Dockerfile.dagster\n"
    starter.cli("clean", "--clean-all")
    assert snapshot(starter) == {**before, edited: made["docs/README.md"] + b"My notes\n"}


def test_gen_checks_first(duck):
    duck.model("s.good", "select 1 as x")
    duck.model("s.bad", "select nope")
    duck.cli("gen", status=2)
    duck.cli("gen", "--model", "s.good")
    assert not (duck.root / "docs").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["--help"], ["version"], ["compile", "dds.sales"], ["explain"], ["check"]], ids=str
)
def test_commands_that_never_import_dagster(starter, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "teal_dagster", *arguments]
    done = subprocess.run(command, cwd=starter.root, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert ("click" in imported, "dagster" in imported) == (True, False)


def test_bad_usage_is_one_line(duck):
    duck.model("s.a", "select 1")
    assert duck.cli("run", "--input-data", "{oops", status=2).count("\n") == 1
    (duck.root / "profile.yaml").unlink()
    for command in ("run", "check", "explain", "gen", "clean", "ui"):
        (line,) = duck.cli(command, status=2).splitlines()
        assert "is not a Teal project" in line
