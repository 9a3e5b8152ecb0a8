"""The partition that is under way."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from workspace import ref

from teal_dagster.project.partitions import Partitions


def day(offset):
    return str(datetime.now(UTC).date() + timedelta(days=offset))


def daily(workspace, **partitions):
    """One row for each of the last three days and for today."""
    workspace.profile["partitions"] = {"every": "day", "start": day(-3), **partitions}
    sql = f"select date '{day(-3)}' + cast(range as int) as day, '{{{{ TaskID }}}}' as task from range(4)"
    workspace.model("s.a", sql, "incremental", partition_by="day", lookback=0)


def by_day(workspace, relation="s.a"):
    return "".join(task for _, task in workspace.rows(relation))


def run_on(offset, workspace, task, *arguments):
    """Run as if only the partitions before that day were complete."""
    complete, then = Partitions.complete, datetime.now(UTC) + timedelta(days=offset)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Partitions, "complete", lambda self, now=None: complete(self, then))
        workspace.run("--task-name", task, *arguments)


def test_today_is_taken_by_name_and_can_be_executed_again(workspace_on):
    project = workspace_on("duckdb", "duckdb")
    daily(project)
    project.model("s.child", f"select * from {ref('s.a')}", "incremental", partition_by="day", connection="other")
    project.cli("run", "--task-name", "a", "--partition", f"{day(-1)}..{day(0)}")
    project.cli("run", "--task-name", "b", "--partition", day(0))
    assert [task for _, task in project.rows("s.child", "other")] == ["a", "b"]
    assert project.definitions().resolve_assets_def(["s", "a"]).partitions_def.get_last_partition_key() == day(-1)
    with dg.DagsterInstance.local_temp() as instance:
        again = project.materialize(tags={"dagster/partition": day(0)}, instance=instance)
        ours = project.definitions().resolve_assets_def(["s", "a"])
        assert instance.get_status_by_partition(ours.key, [day(-1)], ours.partitions_def) == {day(-1): None}
    assert [one.partition for one in again.asset_materializations_for_node("s__child")] == [day(0)]
    span = {"dagster/asset_partition_range_start": day(-1), "dagster/asset_partition_range_end": day(0)}
    recorded = project.materialize(tags=span).asset_materializations_for_node("s__child")
    assert {one.partition for one in recorded} == {day(-1), day(0)}
    assert any("teal/rows_written" in one.metadata for one in recorded)
    assert f"to {day(0)}." in project.run("--partition", day(1), status=2)


@pytest.mark.parametrize("arguments", [[], ["--changed"], ["--env", "dev", "--select", "s.a"]], ids=str)
def test_what_was_built_incomplete_is_built_again_once(duck, arguments):
    daily(duck)
    run_on(-2, duck, "a", "--partition", f"{day(-3)}..{day(-2)}")
    if "--changed" in arguments:
        run_on(-1, duck, "b", *arguments)
        assert by_day(duck) == "ab"
    else:
        duck.run("--task-name", "b", "--partition", day(-1), *arguments)
    duck.run("--task-name", "c", *arguments)
    duck.run("--task-name", "d", *arguments)
    assert by_day(duck, "s__dev.a" if "dev" in arguments else "s.a") == ("abc" if "--changed" in arguments else "acc")


@pytest.mark.parametrize(("one_window", "expected"), [(False, "aaab"), (True, "aabb")])
def test_include_current(duck, one_window, expected):
    duck.profile["schedules"] = [{"name": "hourly", "cron": "0 * * * *"}]
    daily(duck, include_current=True)
    if one_window:
        duck.model("s.bounds", "select '{{ PartitionStart }}' as since")
    duck.run("--task-name", "a")
    assert duck.statuses("--changed", "--select", "s.a") == {"s.a": "unchanged"}
    definitions = duck.definitions()
    assert definitions.resolve_assets_def(["s", "a"]).partitions_def.get_last_partition_key() == day(0)
    (schedule,) = definitions.schedules
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime.now(UTC), repository_def=definitions.get_repository_def()
    )
    (request,) = schedule.evaluate_tick(context).run_requests
    config = {"resources": {"teal": {"config": {"task_name": "b"}}}}
    assert definitions.resolve_job_def(schedule.job_name).execute_in_process(config, tags=request.tags).success
    assert by_day(duck) == expected


def test_compile_takes_a_window(duck):
    duck.model("s.b", "select 1")
    assert "needs 'partitions'" in duck.cli("compile", "s.b", "--partition", day(0), status=2)
    daily(duck)
    duck.model("s.b", "select '{{ PartitionStart }}', '{{ PartitionEnd }}'")
    assert f"'{day(0)} 00:00:00+00:00', '{day(1)} 00:" in duck.cli("compile", "s.b", "--partition", day(0))
