"""Schedules and sensors, tick by tick."""

import os
import random
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import dagster as dg
import pytest
from cluster import free_port
from pydantic import ValidationError
from workspace import ref, wait_until

from teal_dagster.dagster_ext import sensor_runs
from teal_dagster.dagster_ext.retries import retry_of
from teal_dagster.project.triggers import Schedule


class Ticks:
    """Loads the definitions anew for each tick, as after a restart, and launches runs as the daemon does."""

    def __init__(self, workspace, **sensor):
        workspace.profile["sensors"] = [{"name": "watch", **sensor}]
        workspace.model("s.a", "select 1 as x")
        self.workspace, self.cursor, self.keys = workspace, None, []
        self.instance = dg.DagsterInstance.ephemeral()

    def __call__(self, launch=True):
        definitions = self.workspace.definitions()
        sensor = definitions.resolve_sensor_def("watch")
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=definitions)
        tick = sensor.evaluate_tick(context)
        self.cursor, self.reason = tick.cursor, tick.skip_message
        for request in tick.run_requests if launch else ():
            assert request.run_key not in self.keys
            self.keys.append(request.run_key)
            self.job = job = definitions.resolve_job_def(sensor.job_name)
            if request.asset_selection is not None:
                job = job.get_subset(
                    asset_selection=set(request.asset_selection), asset_check_selection=set(request.asset_check_keys)
                )
            self.result = self.execute(job, request.run_config, {**request.tags, "dagster/run_key": request.run_key})
        return len(tick.run_requests)

    def execute(self, job, config, tags):
        return job.execute_in_process(config, self.instance, tags=tags, raise_on_error=False)

    @property
    def steps(self):
        return {event.step_key for event in self.result.all_events if event.is_step_start}


@pytest.fixture
def later(monkeypatch):
    """Move the sensor's clock on."""

    def by(seconds):
        monkeypatch.setattr(sensor_runs, "time", SimpleNamespace(time=lambda: time.time() + seconds))

    return by


def aged(path):
    os.utime(path, (time.time() - 60,) * 2)
    return path


def test_a_file_sensor_fires_once_for_each_finished_change(duck):
    tick = Ticks(duck, files="inbox/*.csv")
    assert tick() == 0
    file = aged(duck.write("inbox/a.csv", "x\n"))
    assert [tick(), tick(), tick()] == [0, 1, 0]
    for size in range(3):
        aged(duck.write("inbox/a.csv", "x\n1\n" * (size + 1)))
        assert tick() == 0
    assert [tick(), tick()] == [1, 0]
    file.unlink()
    assert [tick(), tick()] == [0, 0]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="the system does not show open files")  # noqa: PTH112
def test_a_file_sensor_waits_for_a_writer_that_pauses(duck):
    tick = Ticks(duck, files="inbox/*.csv")
    with aged(duck.write("inbox/a.csv", "x\n")).open("a"):
        assert [tick(), tick(), tick()] == [0, 0, 0]
    assert tick() == 1


def test_a_query_sensor_fires_once_for_each_change(ws):
    ws.sql("create table events (id int)")
    tick = Ticks(ws, query="select max(id) from events;")
    assert tick() == 0
    for change in ("insert into events values (1)", "update events set id = 2", "update events set id = 1"):
        ws.sql(change)
        assert [tick(), tick()] == [1, 0]


def test_a_tick_fails_while_the_database_is_down_and_loses_no_change(pg):
    pg.sql("create table events as select 1 as id")
    tick, config = Ticks(pg, query="select max(id) from events"), pg.connections["default"]["config"]
    assert tick() == 1
    pg.sql("insert into events values (2)")
    port, config["port"] = config["port"], free_port()
    pg.save()
    with pytest.raises(dg.Failure, match=r"profile.yaml:\d+: Cannot open the connection 'default'"):
        tick()
    config["port"] = port
    pg.save()
    assert [tick(), tick()] == [1, 0]


def test_a_tick_gives_up_on_a_database_that_hangs_and_loses_no_change(pg):
    pg.sql("create table events as select 1 as id")
    tick = Ticks(pg, query="select max(id) from events", timeout=1)
    waiting = "select pid from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
    gives_up = r"profile.yaml:\d+: The sensor 'watch' got no answer in 1 s"
    with pg.connect() as holder, holder.transaction():
        holder.execute("lock table events")
        with pytest.raises(dg.Failure, match=gives_up):
            tick()
        wait_until(lambda: not pg.sql(waiting), 20)

        # A server process that is frozen does not answer the cancel either.
        pg.profile["sensors"][0]["timeout"] = 2
        pg.save()
        with ThreadPoolExecutor(1) as pool:
            ticking = pool.submit(tick)
            ((pid,),) = wait_until(lambda: pg.sql(waiting), 20)
            os.kill(pid, signal.SIGSTOP)
            try:
                assert "no answer in 2 s" in str(ticking.exception(20))
            finally:
                os.kill(pid, signal.SIGCONT)
    del pg.profile["sensors"][0]["timeout"]
    pg.save()
    assert [tick(), tick()] == [1, 0]


def failing(workspace, **sensor):
    """`s.b` fails until the table `late` exists. The others append, so a second build would show."""
    tick = Ticks(workspace, query="select 1", interval=100, **sensor)
    workspace.model("s.a", "select 1 as x", "incremental")
    workspace.model("s.b", f"select x from {ref('s.a')}, late", "incremental")
    workspace.model("s.c", f"select * from {ref('s.b')}", "incremental")
    return tick


def test_a_failed_run_is_tried_again_with_growing_pauses_and_only_what_is_left(ws, later):
    tick = failing(ws)
    assert (tick(), tick.result.success, tick()) == (1, False, 0)
    assert "Trying again in" in tick.reason
    later(101)
    assert (tick(), tick.steps, tick()) == (1, {"s__b"}, 0)
    ws.sql("create table late as select 1 as y")
    later(201)
    assert (tick(), tick.steps, tick.result.success) == (1, {"s__b", "s__c"}, True)
    later(9999)
    assert [tick(), tick()] == [0, 0]
    assert ws.column("s.a") == ws.column("s.b") == ws.column("s.c") == [1]

    tick.cursor = "yesterday"
    with pytest.raises(dg.Failure, match="Clear it"):
        tick()
    tick.cursor = ""
    assert [tick(), tick()] == [1, 0]


def test_a_retry_does_not_append_again_what_history_has_no_word_of(ws, later):
    """As when a step commits and its process is killed."""
    tick = failing(ws)
    assert [tick(), tick()] == [1, 0]
    tick.instance.delete_run(tick.result.run_id)
    ws.sql("create table late as select 1 as y")
    assert (tick(), tick.steps, tick()) == (1, {"s__a", "s__b", "s__c"}, 0)
    assert ws.column("s.a") == ws.column("s.c") == [1]


def test_a_run_that_was_never_launched_is_asked_for_again_and_a_re_execution_counts(duck, later):
    tick = failing(duck)
    assert [tick(launch=False), tick()] == [1, 1]
    duck.sql("create table late as select 1 as y")
    rest = tick.job.get_subset(asset_selection={dg.AssetKey(["s", "b"]), dg.AssetKey(["s", "c"])})
    assert tick.execute(rest, {}, {"dagster/root_run_id": tick.result.run_id}).success
    later(9999)
    assert (tick(), tick.reason[:11]) == (0, "Nothing new")


def test_a_retry_keeps_the_partitions_and_the_config_and_may_be_a_test_alone(duck, later):
    duck.profile["partitions"] = {"every": "month", "start": "2024-01-01"}
    tick = Ticks(duck, query="select 1", changed=True)
    duck.model("s.days", "select date '2024-01-05' as day", "incremental", partition_by="day")
    duck.model("s.b", f"select day from {ref('s.days')}, late", tests=[{"name": "s.fine", "blocking": False}])
    duck.test("s.fine", f"select * from {ref('s.b')}, late where y < 0")
    later(9999)
    assert tick() == 1
    first = tick.instance.get_run_by_id(tick.result.run_id)
    left = {dg.AssetKey(["s", "b"]), dg.AssetCheckKey(dg.AssetKey(["s", "b"]), "s__fine")}
    assert retry_of(tick.instance, first.run_id).left == left
    duck.sql("create table late as select -1 as y")
    assert (tick(), tick.steps, tick.result.success) == (1, {"s__b", "s__b__s__fine"}, False)
    duck.sql("update late set y = 1")
    assert (tick(), tick.steps, tick.result.success, tick()) == (1, {"s__b__s__fine"}, True, 0)
    last = tick.instance.get_run_by_id(tick.result.run_id)
    assert (last.tags["teal/resumes"], last.run_config) == (first.run_id, first.run_config)
    assert last.tags["dagster/partition"] == first.tags["dagster/partition"]


def test_a_retry_waits_for_a_file_being_written_and_a_mended_file_runs_everything(duck, later):
    tick = Ticks(duck, files="a.csv")
    duck.model("s.a", "select * from 'a.csv'")
    duck.model("s.b", f"select x::int as x from {ref('s.a')}")
    aged(duck.write("a.csv", "x\none\n"))
    later(9999)
    assert (tick(), tick(), tick.result.success) == (0, 1, False)
    aged(duck.write("a.csv", "x\n1\n"))
    assert [tick(), tick(), tick()] == [0, 1, 0]
    assert duck.column("s.b") == [1]


def test_every_cron_line_that_loads_is_one_that_dagster_takes():
    chance, loaded = random.Random(16), 0
    words = "* ? 0 1 2 5 6 7 12 24 30 31 32 60 L W 15W LW w1 wed SUN fri jan feb mar 1#2 5#5 fri#6 L5 5L H R r(1-3)"

    def field():
        return chance.choice(words.split()) + (chance.choice("-/,") + field() if chance.random() < 0.4 else "")

    def line():
        fields = ["0", "0", "*", "*", "*"]
        for position in chance.sample(range(5), chance.choice([1, 1, 2, 3])):
            fields[position] = field()
        return " ".join(fields)

    usual = ["0 2 * * mon-fri", "*/5 * * mar,apr wed", "0 0 L * *", "0 0 * * mon-fri#1", "0 0 29 2 *", "@weekly"]
    for cron in [*usual, "0 0 30 2 1", "0 0 * * 5-1#2", "@reboot", "0 0 * * * 0", *(line() for _ in range(4000))]:
        try:
            schedule = Schedule(name="a", cron=cron)
        except ValidationError:
            assert cron not in usual
        else:
            loaded += 1
            with warnings.catch_warnings(action="ignore"):
                dg.ScheduleDefinition(job_name="a", cron_schedule=schedule.cron)
    assert loaded > 300


def test_a_schedule_runs_its_selection_and_the_latest_complete_partition(duck):
    duck.profile["partitions"] = {"every": "day", "start": "2024-01-01", "timezone": "Asia/Tokyo"}
    duck.profile["schedules"] = [
        {"name": "nightly", "cron": "0 2 * * *", "timezone": "Europe/Berlin", "select": "+s.b"}
    ]
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", f"select current_date as day from {ref('s.a')}", "incremental", partition_by="day")
    duck.model("s.c", "select 1 as x")
    definitions = duck.definitions()
    schedule = definitions.resolve_schedule_def("nightly")
    moment = datetime(2024, 3, 5, 16, tzinfo=UTC)
    context = dg.build_schedule_context(
        scheduled_execution_time=moment, repository_def=definitions.get_repository_def()
    )
    assert [request.partition_key for request in schedule.evaluate_tick(context).run_requests] == ["2024-03-05"]
    assert {node.name for node in definitions.resolve_job_def(schedule.job_name).nodes} == {"s__a", "s__b"}


def test_mistakes_are_reported_together_with_their_lines(duck):
    duck.model("s.a", "select 1")
    duck.write(
        "profile.yaml",
        """models: {stages: [{name: s}]}
schedules:
  - {name: a, cron: "61 * * * *"}
  - {name: b, cron: "0 0 30 2 *"}
  - {name: c, cron: "@daily", timezone: Mars/Olympus}
  - {name: d, cron: "@daily", select: s.b+}
  - {name: w, cron: "0 0 15W * *"}
sensors:
  - {name: d, files: "*.csv"}
  - {name: e}
  - {name: f, query: select 1, connection: nope}
""",
    )
    lines = duck.run(status=2).splitlines()
    assert [line.split(":")[2] for line in lines] == ["3", "4", "5", "6", "7", "9", "10", "11"], lines


def test_a_tick_reads_the_projects_files_and_leaves_the_code_servers_folder_alone(duck, monkeypatch):
    duck.write("a.csv", "x\n1\n")
    tick, moves = Ticks(duck, query="select max(x) from 'a.csv'"), []
    monkeypatch.setattr(os, "chdir", moves.append)
    assert (bool(tick()), moves) == (True, [])
