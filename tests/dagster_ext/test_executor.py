"""The thread executor, the event log and the launcher, which rest on Dagster's internals."""

import asyncio
import json
import os
import pty
import re
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster_runs import execute
from workspace import BIN, ENDLESS, read_until, ref, wait_until

from teal_dagster import teal_executor
from teal_dagster.dagster_ext import event_log
from teal_dagster.dagster_ext.event_log import PooledEventLogStorage

pytestmark = pytest.mark.slow


def on_threads(*assets):
    return dg.Definitions(assets=assets, executor=teal_executor)


def assets_named(names, body, **options):
    return [dg.asset(name=name, **options)(lambda context: body(context)) for name in names]


def test_independent_steps_overlap_and_keep_their_own_logs():
    barrier = threading.Barrier(3, timeout=30)

    def body(context):
        barrier.wait()
        dg.get_dagster_logger().info(f"from {context.asset_key.path[0]}")
        barrier.wait()

    result, logs = execute(on_threads(*assets_named("abc", body)))
    assert result.success
    said = sorted((entry.step_key, entry.user_message) for entry in logs if entry.user_message.startswith("from "))
    assert said == [(name, f"from {name}") for name in "abc"]


@pytest.mark.parametrize(
    ("options", "config"),
    [
        ({}, {"max_concurrent": 1}),
        ({"op_tags": {"narrow": "yes"}}, {"tag_concurrency_limits": [{"key": "narrow", "limit": 1}]}),
        ({"pool": "narrow"}, {}),
    ],
)
def test_limits_hold(tmp_path, options, config):
    alone = threading.Lock()

    def body(context):
        assert alone.acquire(blocking=False)
        time.sleep(0.1)
        alone.release()

    with dg.instance_for_test({"concurrency": {"pools": {"granularity": "op", "default_limit": 1}}}) as instance:
        result, _ = execute(on_threads(*assets_named("ab", body, **options)), instance, **config)
    assert result.success


def test_retries_hooks_and_async_assets():
    hooked = []

    @dg.success_hook
    def note(context):
        hooked.append(context.op.name)

    @dg.asset(retry_policy=dg.RetryPolicy(max_retries=2), hooks={note})
    def flaky(context):
        assert context.retry_number == 2

    async def nap():
        await asyncio.sleep(0.1)

    result, _ = execute(on_threads(flaky, dg.asset(name="a")(nap), dg.asset(name="b")(nap)))
    assert (result.success, hooked) == (True, ["flaky"])


def test_a_users_asset_keeps_its_working_directory(duck):
    home = Path.cwd()
    for number in range(8):
        duck.model(f"s.m{number}", "select count(*) as n from range(3000000)")

    def body(context):
        for _ in range(20):
            assert Path.cwd() == home
            time.sleep(0.005)

    result, _ = execute(duck.definitions(dg.Definitions(assets=assets_named(["a", "s_z", "z"], body))))
    assert result.success
    assert Path.cwd() == home


def test_cores_sets_the_width(duck):
    duck.config["cores"] = 7
    duck.model("s.a", "select 1 as x")
    assert "up to 7 steps" in duck.run("--log-level", "debug")
    assert "up to 2 steps" in duck.run("--log-level", "debug", "--threads", "2")


def test_history_is_whole_and_dagsters_stock_storage_reads_it(duck):
    for number in range(30):
        duck.model(f"s.m{number}", "select 1 as x", tests=["s.none"])
    duck.test("s.none", "select 1 where false")
    duck.cli("run", "--threads", "8", "--task-name", "first")
    home = duck.root / ".teal"
    assert (home / ".gitignore").read_text() == "*\n"
    with dg.DagsterInstance.from_config(str(home)) as instance:
        assert isinstance(instance.event_log_storage, PooledEventLogStorage)
        assert not instance.telemetry_enabled
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.from_config(str(home)) as instance:
        (run,) = instance.get_runs()
        stats = instance.get_run_stats(run.run_id)
        assert (run.is_success, run.tags["teal/task_name"]) == (True, "first")
        assert (stats.steps_succeeded, stats.materializations) == (60, 30)
        check = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(dg.AssetKey(["s", "m7"]), "s__none"))
        assert check.status.value == "SUCCEEDED"


def test_ephemeral_keeps_no_history(duck):
    duck.model("s.a", "select 1 as x")
    duck.run()
    assert not (duck.root / ".teal").exists()


def test_the_multiprocess_executor_agrees_on_the_task(duck, tmp_path):
    for name in ("s.a", "s.b"):
        duck.model(name, "select '{{ TaskID }} {{ TaskUUID }} {{ InstanceUUID }}' as task")
    duck.model("s.both", f"select * from {ref('s.a')} union select * from {ref('s.b')}")
    code = "import dagster as dg\nfrom teal_dagster import teal_definitions\nours = [teal_definitions({!r})]\n"
    code += (
        "defs = dg.Definitions(assets=ours[0].assets, resources=ours[0].resources, executor=dg.multiprocess_executor)"
    )
    file = duck.write("definitions.py", code.format(str(duck.root)))
    subprocess.run([BIN / "dagster", "asset", "materialize", "-f", file, "--select", "*"], check=True)
    (task,) = duck.column("s.both")
    assert re.fullmatch(r"shop_\d{10} [-\w]{36} [-\w]{36}", task)


def test_json_lines(duck):
    duck.model("s.a", "select * from range(1200)", colour="teal")
    warning, model, summary = map(json.loads, duck.run("--log-output", "json").splitlines())
    assert warning["level"] == "warn"
    assert (model["model"], model["status"], model["rows"]) == ("s.a", "ok", 1200)
    assert (summary["models"], summary["exit_status"]) == ({"ok": 1}, 0)


def test_a_terminal_shows_progress_and_a_pipe_plain_lines(duck):
    duck.model("s.a", "select * from range(1200)")
    assert re.fullmatch(r"ok +s\.a +table +1,200 rows +[\d.]+ s\n\nModels: 1 ok\. Took [\d.]+ s\.\n", duck.run())
    ours, theirs = pty.openpty()
    command = [BIN / "teal-dagster", "run", "--project-path", duck.root]
    with subprocess.Popen(command, stdout=theirs, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert all(text in screen for text in (b"0/1", b"1,200 rows", b"Models: 1 ok"))


def test_the_ui_can_follow_a_run_while_it_writes(tmp_path):
    def entry(text):
        return dg.EventLogEntry(None, "INFO", text, "a-run", time.time())

    writer, reader, heard = PooledEventLogStorage(str(tmp_path)), PooledEventLogStorage(str(tmp_path)), []
    writer.store_event(entry("first"))
    assert len(writer.get_logs_for_run("a-run")) == 1
    reader.watch("a-run", None, lambda event, _: heard.append(event.user_message))
    writer.store_event(entry("second"))
    wait_until(lambda: heard == ["first", "second"])
    reader.dispose()
    writer.dispose()


def test_provenance_points_at_the_latest_upstream_build_and_a_wipe_is_seen(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", f"select * from {ref('s.a')}")
    duck.cli("run")
    upstream = dg.AssetKey(["s", "a"])
    with dg.DagsterInstance.from_config(str(duck.root / ".teal")) as instance:
        execute(duck.definitions(), instance)
        latest = instance.fetch_materializations(upstream, limit=1).records[0]
        tags = instance.get_latest_materialization_event(dg.AssetKey(["s", "b"])).asset_materialization.tags
        assert tags["dagster/input_event_pointer/s/a"] == str(latest.storage_id)
        instance.wipe_assets([upstream])
        assert instance.get_asset_records([upstream]) == []


def test_a_killed_run_does_not_stay_in_progress_and_a_live_one_does(workspace_on):
    workspace = workspace_on("duckdb", "duckdb")
    workspace.model("s.slow", ENDLESS)
    workspace.model("s.quick", "select 1 as x", connection="other")

    def statuses():
        with dg.DagsterInstance.from_config(str(workspace.root / ".teal")) as instance:
            return [run.status.value for run in instance.get_runs()]

    with workspace.process("run", "--select", "s.slow", "--log-level", "debug") as process:
        read_until(process, "STEP_START")
        workspace.cli("run", "--select", "s.quick")
        assert statuses() == ["SUCCESS", "STARTED"]
    workspace.cli("run", "--select", "s.quick")
    assert statuses() == ["SUCCESS", "SUCCESS", "FAILURE"]
    assert not list(workspace.root.glob(".teal/running/*"))


def test_an_instance_with_stock_storage_gets_the_whole_history(duck):
    duck.model("s.a", "select 1 as x")
    with dg.instance_for_test() as instance:
        stock = instance.event_log_storage
        result, logs = execute(duck.definitions(), instance)
        assert (result.success, instance.event_log_storage) == (True, stock)
        kinds = [entry.dagster_event_type.value for entry in logs if entry.dagster_event]
        assert kinds.index("PIPELINE_START") < kinds.index("ASSET_MATERIALIZATION") < kinds.index("PIPELINE_SUCCESS")


@pytest.mark.parametrize("storage", [SqliteEventLogStorage, PooledEventLogStorage])
def test_a_runs_steps_are_on_disk_before_its_status_says_that_it_ended(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(event_log.batching, "_FLUSH_SECONDS", 600)
    settings = {"module": storage.__module__, "class": storage.__name__, "config": {"base_dir": str(tmp_path)}}
    with dg.instance_for_test({"event_log_storage": settings}) as instance:
        set_status, steps_seen = instance.run_storage.handle_run_event, {}

        def read_as_the_ui_would(run_id, event, *args):
            stats = SqliteEventLogStorage(str(tmp_path)).get_step_stats_for_run(run_id)
            steps_seen[event.event_type_value] = {step.step_key: step.status.value for step in stats}
            set_status(run_id, event, *args)

        monkeypatch.setattr(instance.run_storage, "handle_run_event", read_as_the_ui_would)
        execute(on_threads(*assets_named("ab", lambda _: None)), instance)
    assert steps_seen["PIPELINE_SUCCESS"] == {"a": "SUCCESS", "b": "SUCCESS"}
