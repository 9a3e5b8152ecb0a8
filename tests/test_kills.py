"""`kill -9` in the middle of each kind of write. TEAL_TEST_KILLS=100 makes that many kills on each database."""

import json
import os
import random
import time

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
    files = [path for path in (ws.root / ".teal/frames").rglob("*") if path.is_file()]
    return [sorted(found) for found in (ws.sql(query), ws.sql(query, "other"), files)]


def settle(ws):
    """Wait out the killed run's sessions, since the server may still be at work on its last commit."""
    others = "select 1 from pg_stat_activity where datname = current_database() and usename = user and pid <> "
    for at, connection in ws.connections.items():
        if connection["type"] == "postgres":
            wait_until(lambda at=at: not ws.sql(f"{others} pg_backend_pid()", at))


@pytest.mark.parametrize("types", ["duckdb+postgres", "postgres+duckdb"])
def test_a_kill_leaves_old_or_new_rows_and_the_next_run_mends_all(workspace_on, types):
    ws, chance = workspace_on(*types.split("+")), random.Random(types)
    add_models(ws)
    ws.cli(*arguments(0))
    lines = map(json.loads, ws.cli(*arguments(1)).splitlines())
    seconds = {line["model"]: line["seconds"] for line in lines if "status" in line}
    before, clean, cut_short = state(ws), leftovers(ws), 0

    for kill in range(KILLS):
        run, target = 2 * kill + 2, TARGETS[kill % len(TARGETS)]
        with ws.process(*arguments(run), "--log-level", "debug") as process:
            while target.removeprefix("s.") not in read_until(process, "STEP_START "):
                pass
            time.sleep(chance.uniform(0, seconds[target]))
        settle(ws)
        # Shows the result that the Python asset kept.
        ws.cli("run", "--select", "s.from_python")
        killed, finished = state(ws), after(before, run)
        for name, runs in killed.items():
            assert runs in (before[name], finished[name]), (name, target, kill)
        assert set(killed["s.received"]) <= set(killed["s.sent"])
        cut_short += killed != finished

        ws.cli(*arguments(run + 1))
        before = state(ws)
        assert before == after(killed, run + 1), (target, kill)
        assert leftovers(ws) == clean, (target, kill)
    assert cut_short, "every kill came too late to test anything"
