"""`kill -9` in the middle of each kind of write. TEAL_TEST_KILLS=100 makes that many kills on each database."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from workspace import read_until, ref, wait_until

KILLS = int(os.environ.get("TEAL_TEST_KILLS", "3"))
ROWS = 20_000
# Every row names the run that wrote it.
BATCH = f"select {{{{ Input.run }}}} as run, cast(i as int) as id from generate_series(1, {ROWS}) t(i)"
SCRIPT = f"""
create table if not exists {{{{ this() }}}} (run int, id int);
delete from {{{{ this() }}}};
insert into {{{{ this() }}}} {BATCH} where i % 2 = 0;
insert into {{{{ this() }}}} {BATCH} where i % 2 = 1;
"""
PYTHON = f"""
import pandas as pd
return pd.DataFrame({{"run": ctx.input["start"]["run"], "id": range({ROWS})}})
"""
REPLACED = ["s.whole", "s.viewed", "s.merged", "s.daily", "s.script"]
TARGETS = ["s.received", "s.versions", "s.appended", *REPLACED, "s.python", "s.sent"]
# Just before the commit, anywhere in the write, or anywhere in the step. In time each meets every target.
AIMS = ["commit", "write", "step"]


def add_models(ws):
    ws.profile["partitions"] = {"every": "day", "start": "2024-01-01"}
    ws.model("s.whole", BATCH, primary_key_fields=["id"])
    ws.model("s.viewed", BATCH, "view")
    ws.model("s.appended", BATCH, "incremental")
    ws.model("s.merged", BATCH, "incremental", strategy="merge", primary_key_fields=["id"])
    ws.model("s.versions", BATCH, "incremental", strategy="scd2", primary_key_fields=["id"])
    ws.model("s.daily", f"select *, date '2024-01-02' as sold from ({BATCH}) b", "incremental", partition_by="sold")
    ws.model("s.script", SCRIPT, "custom")
    ws.python("s.python", PYTHON)
    ws.model("s.from_python", f"select * from {ref('s.python')}")
    ws.model("s.sent", BATCH, "incremental", is_data_framed=True, connection="other")
    ws.model("s.received", f"select * from {ref('s.sent')}", "incremental", persist_inputs=True)


def arguments(run):
    # As many threads as models, so that one kill meets several writes.
    options = ["--threads", "11", "--partition", "2024-01-02", "--log-output", "json"]
    return ["run", *options, "--input-data", json.dumps({"run": run})]


def runs_in(ws, relation, at="default"):
    """Return the runs whose rows the relation holds, each of them whole and once."""
    found = ws.sql(f"select run, count(*), count(distinct id) from {relation} group by run order by run", at)
    assert all(counts == [ROWS, ROWS] for _, *counts in found), (relation, found)
    return [run for run, *_ in found]


def state(ws):
    found = {name: runs_in(ws, name) for name in [*REPLACED, "s.from_python", "s.appended", "s.versions", "s.received"]}
    assert runs_in(ws, "(select * from s.versions where valid_to is null) v") == found["s.versions"][-1:]
    return found | {"s.sent": runs_in(ws, "s.sent", "other")}


def after(before, run):
    found = {name: [run] if name in [*REPLACED, "s.from_python"] else [*runs, run] for name, runs in before.items()}
    return found | {"s.received": found["s.sent"]}


def leftovers(ws):
    query = "select table_schema, table_name from information_schema.tables where table_schema not like 'pg_temp%'"
    files = [path.name.split(".")[:2] for path in (ws.root / ".teal/frames").rglob("*") if path.is_file()]
    return [sorted(found) for found in (ws.sql(query), ws.sql(query, "other"), files)]


def settle(ws):
    """Wait out the killed run's sessions, since the server may still be at work on its last commit."""
    others = "select 1 from pg_stat_activity where datname = current_database() and usename = user and pid <> "
    for at, connection in ws.connections.items():
        if connection["type"] == "postgres":
            wait_until(lambda at=at: not ws.sql(f"{others} pg_backend_pid()", at))


@contextmanager
def watched(ws, run, target="", when="never"):
    script = Path(__file__).with_name("watched_run.py")
    command = [sys.executable, script, target, str(when), *arguments(run), "--log-level", "debug"]
    command += ["--project-path", ws.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def writes():
    """Return when the last watched run began each model's write, and when it ended those that it did."""
    lines = [line.split() for line in Path("writes.log").read_text().splitlines()]
    return [{model: float(at) for event, model, at in lines if event == kind} for kind in ("begin", "end")]


def durations(ws, run):
    """Return the seconds of each model's step, and of its write."""
    with watched(ws, run) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    began, ended = writes()
    steps = {line["model"]: line["seconds"] for line in lines if "status" in line}
    return steps, {name: ended[name] - began[name] for name in TARGETS}


def kill_in_write(ws, run, target, when):
    with watched(ws, run, target, when) as process:
        output = process.communicate()[0]
    # A late kill may find the run finished.
    assert process.returncode == -signal.SIGKILL or (process.returncode == 0 and when != "commit"), output


def kill_in_step(ws, run, target, seconds):
    with watched(ws, run) as process:
        while target.removeprefix("s.") not in read_until(process, "STEP_START "):
            pass
        time.sleep(seconds)


@pytest.mark.parametrize("types", ["duckdb+postgres", "postgres+duckdb"])
def test_a_kill_leaves_old_or_new_rows_and_the_next_run_mends_all(workspace_on, types, capsys):
    ws, chance = workspace_on(*types.split("+")), random.Random(types)
    add_models(ws)
    ws.cli(*arguments(0))
    step_seconds, write_seconds = durations(ws, 1)
    before, clean, cut_writes = state(ws), leftovers(ws), []

    for kill in range(KILLS):
        run, target = 2 * kill + 2, TARGETS[kill % len(TARGETS)]
        aim = AIMS[kill % len(AIMS)]
        if aim == "step":
            kill_in_step(ws, run, target, chance.uniform(0, step_seconds[target]))
        else:
            kill_in_write(ws, run, target, aim if aim == "commit" else chance.uniform(0, write_seconds[target]))
        settle(ws)
        # Shows the result that the Python asset kept.
        ws.cli("run", "--select", "s.from_python")
        killed, finished = state(ws), after(before, run)
        for name, runs in killed.items():
            assert runs in (before[name], finished[name]), (name, target, kill)
        assert set(killed["s.received"]) <= set(killed["s.sent"])
        began, ended = writes()
        # The rows have the last word: a commit may have taken effect before its end was logged.
        shown_by = {name: "s.from_python" if name == "s.python" else name for name in began.keys() - ended.keys()}
        cut_writes.append([name for name, table in shown_by.items() if killed[table] == before[table]])
        assert aim != "commit" or target in cut_writes[-1], (target, kill)

        ws.cli(*arguments(run + 1))
        before = state(ws)
        assert before == after(killed, run + 1), (target, kill)
        assert leftovers(ws) == clean, (target, kill)

    with capsys.disabled():
        inside, cut = sum(map(bool, cut_writes)), sum(map(len, cut_writes))
        print(f"\n{types}: {inside} of {KILLS} kills landed inside a write, and cut {cut} writes short")
