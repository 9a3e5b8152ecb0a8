"""Schedules and sensors, tick by tick."""

import os
import time
from datetime import UTC, datetime

import dagster as dg
import pytest
from cluster import free_port
from workspace import ref


class Ticks:
    """Loads the definitions anew for each tick, as after a restart, and keeps only the cursor."""

    def __init__(self, workspace, **sensor):
        workspace.profile["sensors"] = [{"name": "watch", **sensor}]
        workspace.model("s.a", "select 1 as x")
        self.workspace, self.cursor, self.keys = workspace, None, []

    def __call__(self):
        definitions = self.workspace.definitions()
        context = dg.build_sensor_context(cursor=self.cursor, definitions=definitions)
        tick = definitions.resolve_sensor_def("watch").evaluate_tick(context)
        self.cursor = tick.cursor
        self.keys += [request.run_key for request in tick.run_requests]
        assert len(set(self.keys)) == len(self.keys)
        return len(tick.run_requests)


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
sensors:
  - {name: d, files: "*.csv"}
  - {name: e}
  - {name: f, query: select 1, connection: nope}
""",
    )
    lines = duck.run(status=2).splitlines()
    assert [line.split(":")[2] for line in lines] == ["3", "4", "5", "6", "8", "9", "10"], lines
