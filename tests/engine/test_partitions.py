"""Time partitions."""

import random
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest
from workspace import ref

from teal_dagster.dagster_ext.partitions import KEY_TAG, Calendar
from teal_dagster.project.partitions import Partitions

HOURS = "from generate_series(0, 71) t(i)"


def partitioned(workspace, moment, start="2024-01-01", **partitions):
    workspace.profile["partitions"] = {"every": "day", "start": start, **partitions}
    sql = f"select {moment} as moment, '{{{{ TaskID }}}}' as task {HOURS}"
    workspace.model("s.a", sql, "incremental", partition_by="moment")


def tasks(workspace, relation="s.a"):
    return dict(workspace.sql(f"select task, count(*) from {relation} group by task"))


@pytest.mark.parametrize("kind", ["timestamp", "date"])
def test_a_run_replaces_exactly_its_window(ws, kind):
    partitioned(ws, f"cast(timestamp '2024-01-01' + i * interval '1 hour' as {kind})")
    ws.run("--task-name", "range", "--partition", "2024-01-01..2024-01-02")
    assert tasks(ws) == {"range": 48}
    for _ in range(2):
        ws.run("--task-name", "again", "--partition", "2024-01-02")
        assert tasks(ws) == {"range": 24, "again": 24}


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_a_day_on_which_the_clocks_change(ws, day, hours):
    partitioned(ws, f"timestamptz '{day} 00:00:00+00' + (i - 24) * interval '1 hour'", timezone="Europe/Berlin")
    bounds = "'{{ PartitionStart }}' and moment < '{{ PartitionEnd }}'"
    ws.model("s.b", f"select * from {ref('s.a')} where moment >= {bounds}", "incremental", partition_by="moment")
    ws.model(
        "s.wall", "select cast('{{ PartitionStart }}' as timestamp) as a, cast('{{ PartitionStart }}' as date) as b"
    )
    ws.run("--task-name", "one", "--partition", day)
    assert tasks(ws) == tasks(ws, "s.b") == {"one": hours}
    assert ws.rows("s.wall") == [(datetime.fromisoformat(day), date.fromisoformat(day))]


def test_the_hour_that_comes_twice(ws):
    moment = "timestamptz '2024-10-26 12:00:00+00' + i * interval '1 hour'"
    partitioned(ws, moment, "2024-10-26", every="hour", timezone="Europe/Berlin")
    ws.run("--task-name", "first", "--partition", "2024-10-27-02:00")
    ws.run("--task-name", "second", "--partition", "2024-10-27-02:00+0100")
    assert ws.rows("s.a") == [
        (datetime(2024, 10, 27, hour, tzinfo=UTC), task) for hour, task in enumerate(["first", "second"])
    ]


def days_ago(count):
    return datetime.now(UTC).date() - timedelta(days=count)


def daily(workspace, **profile):
    """One row for each of the last six days and for today."""
    workspace.profile["partitions"] = {"every": "day", "start": str(days_ago(6))}
    days = f"select date '{days_ago(6)}' + cast(i as int) as day from generate_series(0, 6) t(i)"
    workspace.model(
        "s.a", f"select day, '{{{{ TaskID }}}}' as task from ({days}) d", "incremental", partition_by="day", **profile
    )


def by_day(workspace, relation="s.a"):
    return "".join(task for _, task in workspace.rows(relation))


def test_without_a_window_an_empty_model_builds_and_records_all_complete_partitions(duck):
    daily(duck)
    duck.model("s.child", f"select * from {ref('s.a')}", "incremental", partition_by="day")
    duck.model("s.total", f"select count(*) as n from {ref('s.child')}")
    for days in (range(6, 0, -1), [1]):
        recorded = [one.partition for one in duck.materialize().asset_materializations_for_node("s__child")]
        assert recorded == [str(days_ago(count)) for count in days]
    duck.run("--task-name", "r", "--full-refresh", "--select", "*")
    assert (duck.column("s.total"), by_day(duck)) == ([6], "rrrrrr")


@pytest.mark.parametrize(("lookback", "expected"), [(0, "abbbbb"), (1, "abbbbc"), (3, "abbccc"), (10**9, "cccccc")])
def test_without_a_window_only_what_is_due_is_built(ws, lookback, expected):
    daily(ws, lookback=lookback)
    ws.run("--task-name", "a", "--partition", str(days_ago(6)))
    ws.run("--task-name", "b")
    ws.run("--task-name", "c")
    assert by_day(ws) == expected


def test_an_edit_and_a_backfill_leave_the_other_partitions_alone(duck):
    daily(duck)
    duck.run("--task-name", "a")
    duck.run("--task-name", "b", "--partition", str(days_ago(5)))
    daily(duck, description="Edited.")
    duck.run("--task-name", "c", "--changed")
    assert by_day(duck) == "abaaac"


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_a_table_that_we_did_not_build_goes_on_after_its_newest_row(ws, kind):
    daily(ws)
    ws.model(
        "s.a",
        (ws.root / "assets/models/s/a.sql").read_text().replace("select day,", f"select cast(day as {kind}) as day,"),
    )
    stored = f"(cast('{days_ago(4)} 00:00:00+00' as {kind}), cast('x' as text)), ('2999-01-01', 'y')"
    ws.sql(f"create schema s; create table s.a as select * from (values {stored}) t(day, task)")
    ws.run("--task-name", "a")
    assert by_day(ws) == "xaaay"


def test_a_partition_that_the_parent_lacked_stays_due(duck):
    daily(duck)
    duck.model("s.between", f"select * from {ref('s.a')}", "view")
    duck.model("s.child", f"select * from {ref('s.between')}", "incremental", partition_by="day")
    duck.run("--task-name", "a", "--partition", str(days_ago(6)))
    duck.run("--select", "s.child")
    duck.run("--task-name", "b")
    assert by_day(duck, "s.child") == "abbbbb"


def test_a_schedule_makes_up_for_the_ticks_that_it_missed(duck):
    duck.profile["schedules"] = [{"name": "nightly", "cron": "0 2 * * *"}]
    daily(duck)
    duck.run("--task-name", "a", "--partition", str(days_ago(6)))
    definitions = duck.definitions()
    (schedule,) = definitions.schedules
    yesterday = datetime.now(UTC) - timedelta(days=1)
    context = dg.build_schedule_context(
        scheduled_execution_time=yesterday, repository_def=definitions.get_repository_def()
    )
    (request,) = schedule.evaluate_tick(context).run_requests
    job = definitions.resolve_job_def(schedule.job_name)
    config = {"resources": {"teal": {"config": {"task_name": "b"}}}}
    assert job.execute_in_process(config, partition_key=request.partition_key, tags=request.tags).success
    assert by_day(duck) == "abbbb"


def test_a_day_is_the_projects_day(ws):
    ws.profile["partitions"] = {"every": "day", "start": "2025-01-01", "timezone": "America/New_York"}
    seen = f"select timestamptz '2025-01-01 00:00:00-05' + i * interval '1 hour' as seen {HOURS}"
    ws.model("s.events", f"select cast(seen as date) as day from ({seen}) e", "view")
    ws.model("s.a", f"select day, count(*) as n from {ref('s.events')} group by 1", "incremental", partition_by="day")
    ws.test("root.full_days", f"select * from {ref('s.a')} where n <> 24")
    assert "s.a left out 1 row whose 'day' lies outside" in ws.run("--partition", "2025-01-01..2025-01-02")
    assert ws.rows("s.a") == [(date(2025, 1, 1), 24), (date(2025, 1, 2), 24)]


@pytest.mark.parametrize(("zone", "day"), [("America/Santiago", "2024-09-08"), ("America/Havana", "2024-11-03")])
def test_a_day_with_no_midnight_or_two(ws, zone, day):
    partitioned(ws, f"cast(timestamp '{day}' + (i - 24) * interval '1 hour' as date)", timezone=zone)
    ws.run("--partition", day)
    assert ws.column("s.a") == [date.fromisoformat(day)] * 24


def test_a_row_with_no_time_fails_the_model(ws):
    partitioned(ws, "date '2024-01-01'")
    ws.run("--task-name", "old", "--partition", "2024-01-01")
    partitioned(ws, "case when i > 1 then date '2024-01-01' end")
    assert "a.sql:1: 'moment' is NULL in 2 rows" in ws.run("--partition", "2024-01-01", status=1)
    assert tasks(ws) == {"old": 72}


@pytest.mark.parametrize(
    ("asked", "advised"),
    [
        ("2024-10-27-02:00", "2024-10-27-02:00..2024-10-27-02:00+0100"),
        ("2024-10-27-02:00+0100..2024-10-27-04:00", "2024-10-27-02:00..2024-10-27-04:00"),
    ],
)
def test_half_of_a_repeated_hour_is_refused_for_a_column_without_a_zone(duck, asked, advised):
    partitioned(duck, "timestamp '2024-10-27 02:30:00'", "2024-10-26", every="hour", timezone="Europe/Berlin")
    assert f"`--partition {advised}`" in duck.run("--partition", asked, status=1)
    first, _, last = asked.partition("..")
    tags = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last or first}
    failure = duck.materialize(tags=tags).failure_data_for_node("s__a").user_failure_data
    assert f"Run both: the partitions {advised.replace('..', ' to ')}" in failure.description
    duck.run("--partition", advised)
    assert len(duck.rows("s.a")) == 72


def test_what_is_due_never_splits_a_repeated_hour():
    partitions = Partitions(every="hour", start="2024-10-26", timezone="Europe/Berlin")
    keys = []
    for hour in range(4):
        everything = partitions.everything(datetime(2024, 10, 27, hour, 30, tzinfo=UTC))
        keys.append(partitions.keys(partitions.due(everything, everything.end, 1)).replace("2024-10-27-", ""))
    assert keys == ["01:00", "01:00", "02:00..02:00+0100", "03:00"]


def test_dagster_partitions_and_a_users_partitioned_asset(duck):
    partitioned(duck, "timestamp '2024-01-01' + i * interval '1 hour'")
    duck.run("--partition", "2024-01-01..2024-01-03")
    ours = duck.definitions().resolve_assets_def(["s", "a"])
    assert ours.backfill_policy == dg.BackfillPolicy.single_run()

    @dg.asset(partitions_def=ours.partitions_def, ins={"rows": dg.AssetIn(["s", "a"])})
    def mine(rows: pd.DataFrame):
        return len(rows)

    assert duck.materialize(mine, partition_key="2024-01-02").output_for_node("mine") == 24
    refresh = {"resources": {"teal": {"config": {"full_refresh": ["s.a"]}}}}
    assert not duck.materialize(partition_key="2024-01-02", run_config=refresh).success
    assert len(duck.rows("s.a")) == 72


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--partition", "2023-12-31"], "The keys run from 2024-01-01"),
        (["--partition", "2999-01-01"], "not the key of a partition that has begun"),
        (["--partition", "soon.."], "'soon' is not"),
        (["--partition", "2024-01-03..2024-01-01"], "runs backwards"),
        (["--partition", "2024-01-02", "--full-refresh", "--select", "s.a"], "outside the window"),
    ],
)
def test_bad_windows(duck, arguments, expected):
    partitioned(duck, "current_date")
    assert expected in duck.cli("run", *arguments, status=2)
    assert not (duck.root / ".teal").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'?"),
        ({"every": "month", "start": "2024-01-15"}, "beginning of a month"),
    ],
)
def test_bad_partitions_are_one_mistake(duck, options, expected):
    partitioned(duck, "current_date", **options)
    (line,) = duck.run(status=2).splitlines()
    assert "profile.yaml:" in line
    assert expected in line


@pytest.mark.parametrize("every", ["hour", "day", "week", "month"])
@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kolkata", "America/Santiago"])
def test_our_last_complete_partition_is_dagsters(every, zone):
    rng, partitions = random.Random(1), Partitions(every=every, start="2024-02-01", timezone=zone)
    calendar = Calendar(partitions)
    for _ in range(40):
        now = datetime(2024, 3, 5, tzinfo=UTC) + timedelta(hours=rng.uniform(0, 9000))
        with dg.partition_loading_context(effective_dt=now):
            assert calendar.tags(now=now)[KEY_TAG] == calendar.definition.get_last_partition_key()
    with dg.partition_loading_context(effective_dt=now):
        keys = calendar.definition.get_partition_keys()
    assert calendar.keys_in(partitions.everything(now)) == keys
    assert [partitions.keys(partitions.named(key, now)) for key in keys] == keys
