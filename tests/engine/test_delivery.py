"""Each batch arrives once: along chains, after restores, and where several projects share a producer."""

import random
import shutil

import dagster as dg
import pandas as pd
import pytest
from workspace import ref

pytestmark = pytest.mark.slow

BATCH = "select cast('{{ TaskID }}' as int) as batch"
PASS_ON = "(rows,) = ctx.input.values()\nreturn rows"


def fused(upstream, fuse="FUSE"):
    return f"select batch from {ref(upstream)} where cast('{{{{ ENV('{fuse}', '0') }}}}' as int) = 0"


def chain(workspace, *kinds, **sink):
    """A framed incremental, models of these kinds, and `s.sink`, which appends."""
    workspace.model("s.feed", BATCH, "incremental", is_data_framed=True)
    last = "s.feed"
    for position, kind in enumerate(kinds):
        name, place = f"s.m{position}", {"connection": list(workspace.connections)[-1]}
        if kind == "raw":
            workspace.python(name, PASS_ON, last)
        else:
            framed = {"persist_inputs": last == "s.feed" or "custom" in kinds, "is_data_framed": kind == "custom"}
            workspace.model(name, f"select batch from {ref(last)}", kind, **place, **framed)
        last = name
    options = {"connection": list(workspace.connections)[-1], "persist_inputs": not kinds or "custom" in kinds} | sink
    workspace.model("s.sink", options.pop("sql", fused(last)), options.pop("kind", "incremental"), **options)


def run(workspace, task, *args, **options):
    return workspace.cli("run", "--task-name", str(task), *args, **options)


def with_failing_sink(workspace, task, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("FUSE", "blown")
        run(workspace, task, status=1)


def sunk(workspace):
    return [int(text) for text in workspace.texts("select batch from s.sink", list(workspace.connections)[-1])]


@pytest.fixture
def two(workspace_on):
    return workspace_on("duckdb", "duckdb")


@pytest.mark.parametrize(
    ("types", "kinds"),
    [
        *(("duckdb+postgres", kinds) for kinds in ["table", "view", "raw", "custom", "table+view+raw+table"]),
        ("postgres", "raw+raw"),
        ("duckdb+mysql", "table"),
        ("duckdb+clickhouse", "table"),
    ],
)
def test_each_batch_passes_along_a_chain_once(workspace_on, monkeypatch, types, kinds):
    workspace = workspace_on(*types.split("+"))
    last = ref(f"s.m{kinds.count('+')}")
    chain(workspace, *kinds.split("+"), sql=f"{{% if ENV('FUSE', '') %}} oops {{% endif %}} select * from {last}")
    with_failing_sink(workspace, 1, monkeypatch)
    run(workspace, 2)
    with_failing_sink(workspace, 3, monkeypatch)
    run(workspace, 4)
    run(workspace, 5, "--select", "s.m0+")
    run(workspace, 6, "--select", "s.sink")
    assert sunk(workspace) == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(2))
def test_random_parts_of_a_chain_lose_and_double_nothing(duck, seed):
    rng, made = random.Random(seed), [0]
    chain(duck, *rng.sample(["table", "view", "raw"], 2))
    run(duck, 0)
    for task in range(1, 9):
        chosen = rng.sample(["s.feed", "s.m0", "s.m1", "s.sink"], 2)
        run(duck, task, "--select", ",".join(chosen))
        made += [task] * ("s.feed" in chosen)
    run(duck, 9, "--exclude", "s.feed")
    assert sunk(duck) == made


def test_a_merge_takes_the_builds_of_a_relay_one_by_one(duck, monkeypatch):
    chain(duck, "table", sql=f"select 1 as id, * from ({fused('s.m0')})", strategy="merge", primary_key_fields=["id"])
    run(duck, 1)
    with_failing_sink(duck, 2, monkeypatch)
    run(duck, 3)
    assert duck.rows("s.sink") == [(1, 3)]


def test_a_script_that_inserts_from_a_relay_gets_each_batch_once(duck, monkeypatch):
    duck.sql("create schema s; create table s.sink (batch int)")
    chain(duck, "table", kind="custom", sql=f"insert into s.sink {fused('s.m0')}")
    run(duck, 1)
    with_failing_sink(duck, 2, monkeypatch)
    run(duck, 3)
    run(duck, 4, "--select", "s.sink")
    assert sunk(duck) == [1, 2, 3]


def test_a_refresh_takes_in_the_whole_chain(duck):
    chain(duck, "table")
    for task in (1, 2):
        run(duck, task)
    assert "must include s.m0, s.sink" in run(duck, 3, "--full-refresh", "--select", "s.feed", status=2)
    assert "--full-refresh --select s.m0+" in run(duck, 3, "--full-refresh", "--select", "s.sink", status=1)
    duck.cli("drop", "s.m0", "--yes")
    assert "would be appended twice" in run(duck, 3, status=1)
    assert sunk(duck) == [1, 2]
    run(duck, 4, "--full-refresh", "--select", "s.m0+")
    assert sunk(duck) == [1, 2, 3]


def test_a_python_relay_may_return_nothing_when_nothing_waits(duck):
    chain(duck, "raw")
    duck.python("s.m0", "rows = ctx.input['s.feed']\nreturn rows if len(rows) else None", "s.feed")
    run(duck, 1)
    run(duck, 2, "--exclude", "s.sink")
    run(duck, 3, "--select", "s.m0+")
    assert sunk(duck) == [1, 2]


def test_a_value_that_was_missed_is_never_passed_over(duck):
    chain(duck, "raw", "raw")
    duck.python("s.m0", "return list(ctx.input['s.feed'].batch)", "s.feed")
    duck.python("s.m1", "import pandas\nreturn pandas.DataFrame({'batch': ctx.input['s.m0']})", "s.m0")
    for task in (1, 2):
        run(duck, task)
    run(duck, 3, "--select", "+s.m0")
    assert "s.m1 has missed one" in run(duck, 4, status=1)
    run(duck, 5, "--full-refresh", "--select", "s.m0+")
    assert sunk(duck) == [1, 2, 3, 4]


def test_a_producer_restored_from_a_backup_skips_no_batch_in_silence(two):
    chain(two)
    run(two, 1)
    file = two.root / "store/default_db.duckdb"
    backup = file.read_bytes()
    run(two, 2)
    file.write_bytes(backup)
    assert "restored from a backup" in run(two, 3, status=1)
    run(two, 4, "--full-refresh", "--select", "s.sink")
    assert sunk(two) == [1, 3]


@pytest.mark.parametrize("second_consumer", ["s.sink", "s.another", None])
def test_two_projects_share_a_producer(workspace_on, second_consumer):
    first, second = workspace_on("postgres", "duckdb"), workspace_on("duckdb", "duckdb", folder="second")
    second.connections["default"], second.profile["name"] = first.connections["default"], "second"
    chain(first)
    second.model("s.feed", BATCH, "incremental", is_data_framed=True)
    if second_consumer:
        second.model(second_consumer, fused("s.feed"), "incremental", connection="other", persist_inputs=True)
    for task, workspace in enumerate([first, second, second, first, second, first]):
        run(workspace, task)
    assert sunk(first) == [0, 1, 2, 3, 4, 5]
    assert not second_consumer or second.column(second_consumer, "other") == [0, 1, 2, 3, 4]


def test_a_project_that_moves_goes_on_and_prunes(two):
    chain(two, "raw")
    run(two, 1)
    run(two, 2, "--exclude", "s.sink")
    two.root = two.root.rename(two.root.with_name("moved"))
    run(two, 3, "--select", "s.sink")
    run(two, 4)
    assert sunk(two) == [1, 2, 4]
    assert not any(two.rows(f"_teal.{name}") for name in two.tables("_teal") if name.startswith("batches"))


def test_a_framed_scripts_result_waits_for_a_users_asset_that_was_left_out(ws):
    @dg.asset(ins={"rows": dg.AssetIn(["s", "script"])})
    def mine(rows: pd.DataFrame):
        return list(rows.batch)

    ws.model("s.script", BATCH, "custom", is_data_framed=True)
    ws.model("s.unnamed", "select 1 as x, 2 as x", "custom", is_data_framed=True)
    for task in (1, 2):
        run(ws, task)
        assert ws.materialize(mine, selection=[mine]).output_for_node("mine") == [task]


def test_the_refresh_guard_looks_at_what_the_run_selects(two):
    chain(two)
    run(two, 1)
    config = {"resources": {"teal": {"config": {"full_refresh": ["s.feed+"], "task_name": "2"}}}}
    assert not two.materialize(selection="s/feed", run_config=config).success
    assert two.column("s.feed") == [1]
    with dg.instance_for_test() as instance:
        result = two.materialize(selection="s/sink", run_config=config, instance=instance)
        assert "Not in this run, so not refreshed: s.feed." in [
            one.user_message for one in instance.all_logs(result.run_id)
        ]


@pytest.mark.parametrize("profile", [{"strategy": "scd2", "primary_key_fields": ["batch"]}, {"full_refresh": False}])
def test_a_refresh_that_does_nothing_says_so(duck, profile):
    duck.model("s.a", BATCH, "incremental", **profile)
    assert "leaves the rows of s.a as they are" in run(duck, 1, "--full-refresh", "--select", "s.a")


@pytest.fixture
def python_result(duck):
    duck.python("s.py", "import pandas\nreturn pandas.DataFrame({'batch': [int(ctx.task_id)]})")
    duck.model("s.sink", f"select * from {ref('s.py')}")
    return duck


def test_a_python_result_is_the_newest_with_and_without_dagster_home(python_result, monkeypatch, tmp_path):
    for task, (made_in, read_in) in enumerate([("", tmp_path), (tmp_path, ""), ("", tmp_path)]):
        monkeypatch.setenv("DAGSTER_HOME", str(made_in))
        run(python_result, task, "--select", "s.py")
        monkeypatch.setenv("DAGSTER_HOME", str(read_in))
        run(python_result, 9, "--select", "s.sink")
        assert sunk(python_result) == [task]


def test_projects_of_one_name_in_one_home_have_their_own_results(python_result, monkeypatch, tmp_path):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    run(python_result, 1)
    first, python_result.root = python_result.root, shutil.copytree(python_result.root, tmp_path / "copy")
    run(python_result, 2)
    python_result.root = first
    run(python_result, 3, "--select", "s.sink")
    assert sunk(python_result) == [1]


def test_an_older_result_never_stands_in_for_the_newest(python_result):
    run(python_result, 1)
    run(python_result, 2, "--ephemeral")
    assert "The newest result of s.py is not here" in run(python_result, 3, "--select", "s.sink", status=1)
    assert sunk(python_result) == [2]


def test_a_result_made_beside_other_databases_is_refused(python_result):
    python_result.connections["other"] = {"type": "duckdb", "config": {"path": "store/eu.duckdb"}}
    python_result.save()
    run(python_result, 1)
    python_result.connections["other"]["config"]["path"] = "store/us.duckdb"
    python_result.save()
    assert "for other databases" in run(python_result, 2, "--select", "s.sink", status=1)
