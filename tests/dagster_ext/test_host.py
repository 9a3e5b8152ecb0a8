"""A project as a guest among the user's own jobs and assets."""

import gc
import json
import logging
import subprocess
import sys
import threading
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.storage.compute_log_manager import ComputeIOType
from dagster_runs import execute
from workspace import BIN, ENDLESS, ref, wait_until

from teal_dagster import teal_executor

HOST = """
import os
from pathlib import Path

import dagster as dg
from dagster_dbt import dbt_assets
from teal_dagster import teal_definitions

@dg.op
def note_process():
    Path("parent").write_text(str(os.getppid()))

@dg.job(config={"execution": {"config": {"multiprocess": {"max_concurrent": 1}}}})
def configured():
    note_process()

@dg.job
def plain():
    note_process()

node = {"unique_id": "model.host.x", "name": "x", "resource_type": "model", "fqn": ["host", "x"], "config": {},
        "depends_on": {"nodes": []}, "package_name": "host", "original_file_path": "x.sql", "raw_code": "select 1"}
empty = dict.fromkeys(["sources", "exposures", "metrics", "groups", "selectors", "macros"], {})
edges = dict.fromkeys(["parent_map", "child_map"], {"model.host.x": []})

@dbt_assets(manifest={"nodes": {"model.host.x": node}, "metadata": {"project_name": "host"}, **empty, **edges})
def from_dbt(): ...

defs = dg.Definitions.merge(
    teal_definitions(Path(__file__).parent), dg.Definitions(assets=[from_dbt], jobs=[configured, plain])
)
"""


@pytest.mark.slow
@pytest.mark.parametrize("job", ["configured", "plain", "shop"])
def test_beside_dagster_dbt_the_hosts_jobs_get_processes_and_ours_threads(duck, job):
    duck.model("s.a", "select 2 as x")
    pipeline = {
        "input": [{"name": "a", "format": "teal", "path": "s.a"}],
        "transformation": [{"name": "b", "where": {"from": "a", "filter": "x > 1"}}],
        "output": [{"name": "b", "format": "csv", "path": "out.csv", "mode": "overwrite"}],
    }
    duck.write("assets/pipelines/export.yaml", json.dumps(pipeline))
    command = [BIN / "dagster", "job", "execute", "-f", duck.write("definitions.py", HOST), "-j", job]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr.read()
    assert process.returncode == 0, log
    if job == "shop":
        assert ("on threads" in log, (duck.root / "out.csv").read_text()) == (True, "2\n")
    else:
        assert Path("parent").read_text() == str(process.pid)


def test_loading_and_running_leave_the_process_as_it_was(duck):
    def state():
        return gc.get_threshold(), logging.getLogger("sqlglot").level, sys.stdout, sys.stderr, Path.cwd()

    duck.model("s.a", 'select 1 as "x"')
    duck.python("s.p", "print('hello')", "s.a")
    before = state()
    assert execute(duck.definitions())[0].success
    assert state() == before


def test_a_model_that_reads_no_file_does_not_wait_for_the_users_asset(duck):
    started, built = threading.Event(), threading.Event()
    duck.model("s.a", "select 1 as x", asset_deps=["first"])
    duck.model("s.b", f"select * from {ref('s.a')}")
    mine = [
        dg.asset(name="first")(lambda: started.wait(30)),
        dg.asset(name="slow")(lambda: started.set() or built.wait(30) or 1 / 0),
        dg.asset(name="last", deps=[["s", "b"]])(lambda: built.set()),
    ]
    assert execute(duck.definitions(dg.Definitions(assets=mine)))[0].success


def test_the_users_asset_reads_a_view_on_a_file_and_its_subprocess_opens_the_database(duck):
    duck.write("x.csv", "x\n7\n")
    duck.model("s.v", "select * from 'x.csv'", "view")
    duck.model("s.t", f"select * from {ref('s.v')}")
    code = f"import duckdb; print(duckdb.connect('{duck.root}/store/default_db.duckdb').sql('from s.t').fetchall())"
    seen = []

    @dg.asset(deps=[["s", "t"]], required_resource_keys={"teal_duckdb_default"})
    def mine(context):
        with context.resources.teal_duckdb_default.get_connection() as connection:
            seen.append(str(connection.sql("from s.v").fetchall()))
        seen.append(subprocess.check_output([sys.executable, "-c", code], text=True).strip())

    execute(duck.definitions(dg.Definitions(assets=[mine])))
    assert seen == ["[(7,)]", "[(7,)]"]


def terminate(instance, when):
    """As the UI does for a run whose process it cannot signal."""
    wait_until(when)
    instance.report_run_canceling(instance.get_runs()[0])


def test_terminate_ends_the_child_of_a_pipes_client(tmp_path):
    pid = tmp_path / "pid"
    code = f"import os, time; open('{pid}', 'w').write(str(os.getpid())); time.sleep(600)"

    @dg.asset
    def mine(context):
        dg.PipesSubprocessClient().run(command=[sys.executable, "-c", code], context=context)

    with dg.instance_for_test() as instance:
        threading.Thread(target=terminate, args=(instance, lambda: pid.exists() and pid.read_text())).start()
        execute(dg.Definitions(assets=[mine], executor=teal_executor), instance)
        assert instance.get_runs()[0].status.value == "CANCELED"
    assert not Path("/proc", pid.read_text()).exists()


def test_terminate_stops_a_run_from_the_terminal_which_keeps_what_was_printed(ws, monkeypatch):
    ws.model("s.a", "select 1 as x")
    ws.cli("run")
    ws.model("s.a", ENDLESS)
    ws.python("s.chatty", "import os; print('token', os.environ['MY_TOKEN'])")
    ws.python("s.asleep", "import time; open('asleep', 'w'); time.sleep(600)", "s.chatty")
    ws.model("s.secret", "select '{{ ENV(\"MY_TOKEN\") }}' as x")
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    with dg.DagsterInstance.from_config(str(ws.root / ".teal")) as instance, ws.process("run") as process:
        terminate(instance, (ws.root / "asleep").exists)
        assert process.wait(60) == 1
        run = instance.get_runs()[0]
        steps = {one.step_key: one.status.value for one in instance.get_run_step_stats(run.run_id)}
        assert (run.status.value, steps["s__a"], steps["s__asleep"]) == ("CANCELED", "FAILURE", "FAILURE")
        captures = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.LOGS_CAPTURED)
        (key,) = [one.dagster_event.logs_captured_data.file_key for one in captures if one.step_key == "s__chatty"]
        logs = instance.compute_log_manager
        printed, _ = logs.get_log_data_for_type(
            logs.build_log_key_for_run(run.run_id, key), ComputeIOType.STDOUT, 0, None
        )
    assert printed.startswith(b"token ***\n")
    assert ws.column("s.a") == [1]
