"""Time partitions."""

import random
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest
from workspace import ref

from teal_dagster.dagster_ext.partitions import Calendar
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


def test_without_a_window_all_complete_partitions_are_built_and_recorded(duck):
    start = datetime.now(UTC).date() - timedelta(days=2)
    partitioned(duck, f"timestamp '{start}' + i * interval '1 hour'", str(start))
    duck.model("s.child", f"select * from {ref('s.a')}", "incremental", partition_by="moment")
    duck.model("s.total", f"select count(*) as n from {ref('s.child')}")
    result = duck.materialize()
    assert result.success
    assert [one.partition for one in result.asset_materializations_for_node("s__child")] == [
        str(start),
        str(start + timedelta(1)),
    ]
    duck.run("--full-refresh", "--select", "*")
    assert duck.column("s.total") == [48]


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
        (["--partition", "2999-01-01"], "not the key of a complete partition"),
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
        theirs = calendar.window(calendar.tags(now=now), now)
        assert (theirs.end.timestamp(), theirs.whole) == (partitions.everything(now).end.timestamp(), True)
