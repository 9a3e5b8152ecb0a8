"""What is particular to a DuckDB file."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import duckdb
import pytest
from workspace import ENDLESS, read_until, ref

from teal_dagster.backends.duckdb import DuckDB


def test_relative_paths_mean_the_projects_folder(duck, tmp_path):
    duck.write("in.csv", "x\n1\n")
    (tmp_path / "elsewhere/in.csv").write_text("x\n666\n")
    duck.model("s.a", "select * from read_csv('in.csv')")
    duck.model("s.out", f"copy {ref('s.a')} to 'out.csv'", "custom")
    duck.run()
    assert (duck.root / "out.csv").read_text() == "x\n1\n"


def test_config_applies_to_every_model(duck, monkeypatch):
    monkeypatch.setenv("ZONE", "Asia/Tokyo")
    monkeypatch.setenv("DATABASE", "store/from_env.duckdb")
    duck.connections["default"]["config"] |= {
        "path_env": "DATABASE",
        "extensions": ["json"],
        "extraParams": [{"name": "TimeZone", "value": "UTC", "value_env": "ZONE"}, {"name": "threads", "value": 1}],
        "init_sql": "attach ':memory:' as side; create table side.t as select 7 as x; create temp macro one() as 1",
    }
    for name in ("s.a", "s.b"):
        duck.model(name, "select current_setting('TimeZone'), current_setting('threads'), x + one() from side.t")
    duck.run()
    duck.connections["default"]["config"]["path"] = "store/from_env.duckdb"
    assert duck.rows("s.a") == duck.rows("s.b") == [("Asia/Tokyo", 1, 8)]


def test_a_missing_variable_is_named_and_only_for_a_connection_in_use(workspace_on):
    workspace = workspace_on("duckdb", "duckdb")
    workspace.connections["other"]["config"] = {"path_env": "NOT_SET"}
    workspace.model("s.a", "select 1 as x")
    workspace.model("s.b", "select 1 as x", connection="other")
    workspace.run("--select", "s.a")
    assert "Cannot open the connection 'other': the variable NOT_SET is not set" in workspace.run(status=1)


def test_a_script_may_write_to_an_attached_database(duck):
    duck.model("s.export", "attach 'store/side.duckdb' as side; create table side.t as select 1 as x", "custom")
    duck.run()
    with duckdb.connect(duck.root / "store/side.duckdb") as side:
        assert side.execute("select * from t").fetchall() == [(1,)]


def test_a_new_file_keeps_to_the_format_that_teal_reads(duck):
    duck.model("s.a", "select null as x, [] as y")
    duck.run()
    assert duck.sql("select tags['storage_version'] from duckdb_databases() where not internal") == [("v1.0.0+",)]
    assert duck.sql("select typeof(x), typeof(y) from s.a") == [("INTEGER", "INTEGER[]")]
    assert not list(duck.root.glob("store/*.wal"))


def test_every_reserved_word_is_quoted():
    query = "select keyword_name from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"
    assert {word for (word,) in duckdb.connect().execute(query).fetchall()} <= DuckDB.reserved_words


@pytest.mark.slow
def test_a_second_run_waits_says_so_and_outlives_a_killed_first(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.slow", f"select 1 as x -- {ref('s.a')}")
    duck.model("s.other", "select 2 as x")
    duck.run()
    duck.model("s.slow", f"{ENDLESS} -- {ref('s.a')}")
    with duck.process("run", "--select", "+s.slow") as first:
        read_until(first, "s.a")
        with duck.process("run", "--select", "s.other") as second:
            read_until(second, "Waiting for another run to finish with")
            first.kill()
            assert second.wait(60) == 0
    assert duck.rows("s.slow") == [(1,)]


@pytest.mark.slow
def test_a_killed_runs_log_stays_out_of_a_new_file_and_is_kept(duck):
    duck.model("s.a", "select '{{ TaskID }}' as task", "incremental")
    duck.model("s.slow", f"{ENDLESS} -- {ref('s.a')}")
    with duck.process("run", "--task-name", "killed") as process:
        read_until(process, "s.a")
    moved = (duck.root / "store/default_db.duckdb").rename(duck.root / "moved.duckdb")

    output = duck.run("--select", "s.a", "--task-name", "next")
    assert duck.column("s.a") == ["next"]
    (log,) = duck.root.glob("store/*.wal")
    assert log.name in output
    log.rename(f"{moved}.wal")
    with duckdb.connect(moved) as old:
        assert old.execute("select task from s.a").fetchall() == [("killed",)]


@pytest.mark.slow
def test_a_file_that_another_program_holds(duck, monkeypatch):
    monkeypatch.setenv("TEAL_DUCKDB_WAIT_SECONDS", "0.2")
    duck.model("s.a", "select 1 as x")
    duck.run()
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", code, duck.root / "store/default_db.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert f"(PID {holder.pid})" in duck.run(status=1)


def test_overlapping_runs_append_once(ws):
    sql = "select i from generate_series(1, 200000) t(i) {% if IsIncremental() %} where false {% endif %}"
    ws.model("s.a", sql, "incremental")
    with ExitStack() as stack:
        runs = [stack.enter_context(ws.process("run")) for _ in range(3)]
        assert [run.wait(120) for run in runs] == [0, 0, 0]
    assert ws.sql("select count(*) from s.a") == [(200000,)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_query_and_keeps_the_old_rows(ws, stop):
    ws.model("s.a", "select 1 as x")
    ws.run()
    ws.model("s.a", ENDLESS)
    with ws.process("run", "--log-level", "debug") as process:
        read_until(process, "STEP_START")
        time.sleep(0.5)
        process.send_signal(stop)
        read_until(process, "The run was cancelled.")
        assert process.wait(60) == 1
    assert ws.rows("s.a") == [(1,)]


def test_a_scripts_use_and_file_wide_settings_end_with_it(duck):
    script = "attach 'side.duckdb' as side; use side; create table t as select 1; set default_collation = 'nocase'"
    duck.model("s.script", script, "custom")
    duck.model("s.after", f"select 'a' = 'A' as same -- {ref('s.script')}")
    duck.run()
    assert duck.column("s.after") == [False]
