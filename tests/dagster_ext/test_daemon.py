"""Launching, automation and termination through a real `dagster dev`.

One server holds a project for each test, so that the tests share its start and nothing else.
"""

from datetime import UTC, datetime, timedelta

import pytest
from filelock import FileLock, Timeout
from server import new_home, serving, steps, tags
from workspace import ENDLESS, Workspace, ref

pytestmark = pytest.mark.xdist_group("daemon")

DEFINITIONS = """
from pathlib import Path

import dagster as dg

from teal_dagster import teal_definitions

folders = [file.parent for file in Path(__file__).parent.glob("*/profile.yaml")]
defs = dg.Definitions.merge(*(teal_definitions(folder, key_prefix=folder.name) for folder in folders))
"""
LOCATION = {"repositoryLocationName": "definitions.py", "repositoryName": "__repository__"}
DUCKDB_FILE = "store/db.duckdb"
FIRST_DAY = datetime.combine(datetime.now(UTC).date() - timedelta(5), datetime.min.time())


def plain(project):
    project.model("s.a", "select 1 as x", tests=[{"name": "s.positive"}])
    project.test("s.positive", f"select * from {ref('s.a')} where x < 0")
    project.model("s.b", f"select x + 1 as x from {ref('s.a')}")


def partitioned(project):
    project.profile["partitions"] = {"every": "day", "start": f"{FIRST_DAY:%Y-%m-%d}"}
    window = "timestamp '{{ PartitionStart }}', timestamp '{{ PartitionEnd }}', interval '1 day'"
    project.model("s.a", f"select * from generate_series({window}) t(day)", "incremental", partition_by="day")
    project.model("s.b", f"select * from {ref('s.a')}", "incremental", partition_by="day")


def scheduled(project):
    project.profile["schedules"] = [{"name": "often", "cron": "* * * * *", "select": "s.a"}]
    partitioned(project)


def files(project):
    project.profile["sensors"] = [{"name": "watch", "files": "inbox/*.csv", "interval": 1}]
    project.model("s.a", "select * from 'inbox/*.csv'", "incremental")


def query(project):
    project.sql("create table arrivals (x integer)")
    project.profile["sensors"] = [{"name": "watch", "query": "select max(x) from arrivals", "interval": 1}]
    project.model("s.a", "select * from arrivals", "incremental")


def retried(project):
    """`s.b` waits until the table `gate` is unlocked, and its test fails until that is empty."""
    project.sql("create table gate as select 1 as y")
    project.sql("create table arrivals (x integer)")
    project.profile["sensors"] = [
        {"name": "watch", "query": "select max(x) from arrivals", "interval": 1, "changed": True}
    ]
    project.model("s.a", "select * from arrivals", "incremental")
    tests = [{"name": "s.open", "blocking": False}]
    project.model("s.b", f"select x from {ref('s.a')}, gate", "incremental", tests=tests)
    project.test("s.open", f"select * from {ref('s.b')}, gate")


def failing(project):
    project.model("s.before", "select 1 as x", "incremental")
    project.model("s.broken", f"select x + y as x from {ref('s.before')}, 'late.csv'")
    project.model("s.after", f"select * from {ref('s.broken')}")
    project.model("s.beside", "select 1 as x", "incremental")


def endless(project):
    project.model("s.a", "select 1 as x")
    project.run()
    project.model("s.a", ENDLESS)


ON_DUCKDB = {
    "plain": plain,
    "days": partitioned,
    "backfill": partitioned,
    "files": files,
    "failing": failing,
    "duckdb": endless,
}
ON_POSTGRES = {"scheduled": scheduled, "query": query, "retried": retried, "postgres": endless}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("location")


@pytest.fixture(scope="module")
def projects(folder, postgres):
    made = {}
    for name, fill in (ON_DUCKDB | ON_POSTGRES).items():
        connection = {"type": "duckdb", "config": {"path": DUCKDB_FILE}}
        if name in ON_POSTGRES:
            connection = {"type": "postgres", "config": postgres.new_database()}
        made[name] = Workspace(folder / name, {"default": connection})
        fill(made[name])
    return made


@pytest.fixture(scope="module")
def server(folder, projects):
    (folder / "definitions.py").write_text(DEFINITIONS)
    with serving("dagster", "dev", "-f", "definitions.py", home=new_home(folder / "home"), cwd=folder) as server:
        yield server


def launch(server, job):
    """As the Launchpad does."""
    mutation = (
        """mutation($job: JobOrPipelineSelector!) { launchRun(executionParams: {selector: $job}) { __typename } }"""
    )
    assert server.ask(mutation, job={**LOCATION, "jobName": job}) == {"__typename": "LaunchRunSuccess"}


def ticks(server, name):
    """Of a schedule or sensor, newest first."""
    question = """query($which: InstigationSelector!) {
        instigationStateOrError(instigationSelector: $which) { ... on InstigationState { ticks { status timestamp } } }
    }"""
    return server.ask(question, which={**LOCATION, "name": name}).get("ticks", [])


def built_days(server, *key):
    question = """query($key: [String!]!) { assetNodeOrError(assetKey: {path: $key}) {
        ... on AssetNode { partitionStats { numMaterialized } }
    } }"""
    return server.ask(question, key=key)["partitionStats"]["numMaterialized"]


def test_job_launch_completes(server, projects):
    server.dagster("job", "launch", "-f", "definitions.py", "-j", "plain_shop")
    run = server.finished(job="plain_shop")
    assert steps(run) == dict.fromkeys(["plain__s__a", "plain__s__a__s__positive", "plain__s__b"], "SUCCESS")
    assert run["status"] == "SUCCESS"
    assert projects["plain"].column("s.b") == [2]


def test_job_launch_builds_and_records_every_partition(server, projects):
    server.dagster("job", "launch", "-f", "definitions.py", "-j", "days_shop")
    run = server.finished(job="days_shop")
    assert run["status"] == "SUCCESS"
    days = projects["days"].column("s.b")
    assert days == [FIRST_DAY + timedelta(number) for number in range(len(days))]
    assert tags(run)["dagster/partition"] == f"{days[-1]:%Y-%m-%d}"
    assert built_days(server, "days", "s", "a") == built_days(server, "days", "s", "b") == len(days) >= 5


def test_a_file_sensor_and_a_query_sensor_fire_once_each(server, projects):
    projects["files"].write("inbox/new.csv", "x\n7\n")
    projects["query"].sql("insert into arrivals values (7)")
    for name in ("files", "query"):
        assert server.finished(job=f"{name}_shop_on_watch")["status"] == "SUCCESS"
    for name in ("files", "query"):
        # Two looks, since a file sensor takes as many to fire.
        server.until(lambda name=name: looks_since_firing(server, f"{name}_watch") >= 2)
        assert len(server.runs(f"{name}_shop_on_watch")) == 1
        assert projects[name].column("s.a") == [7]


def test_a_sensor_takes_up_a_cancelled_run_and_then_a_failed_one(server, projects):
    project, job = projects["retried"], "retried_shop_on_watch"
    with project.connect() as holder, holder.transaction():
        holder.execute("lock table gate")
        project.sql("insert into arrivals values (7)")
        server.until(lambda: project.sql("select 1 from pg_locks where not granted and relation = 'gate'::regclass"))
        (first,) = server.runs(job)
        server.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=first["id"])
        server.until(lambda: server.runs(job)[-1]["status"] == "CANCELED")
    server.until(lambda: any(run["status"] == "FAILURE" for run in server.runs(job)))
    project.sql("delete from gate")
    server.until(lambda: server.runs(job)[0]["status"] == "SUCCESS")
    server.until(lambda: looks_since_firing(server, "retried_watch") >= 3)
    last, *_, second, _ = server.runs(job)
    assert steps(second) == {"retried__s__b": "SUCCESS", "retried__s__b__s__open": "FAILURE"}
    assert (steps(last), tags(last)["teal/resumes"]) == ({"retried__s__b__s__open": "SUCCESS"}, first["id"])
    assert project.column("s.a") == project.column("s.b") == [7]


def looks_since_firing(server, sensor):
    return [tick["status"] for tick in ticks(server, sensor) if tick["status"] != "STARTED"].index("SUCCESS")


def test_a_backfill_over_a_range_is_one_run(server, projects):
    days = [FIRST_DAY + timedelta(number) for number in (1, 2, 3)]
    mutation = """mutation($days: [String!], $assets: [AssetKeyInput!]) {
        launchPartitionBackfill(backfillParams: {partitionNames: $days, assetSelection: $assets}) {
            ... on LaunchBackfillSuccess { backfillId }
        }
    }"""
    assets = [{"path": ["backfill", "s", table]} for table in "ab"]
    backfill = server.ask(mutation, days=[f"{day:%Y-%m-%d}" for day in days], assets=assets)["backfillId"]

    def its_runs():
        return [run for run in server.runs() if tags(run).get("dagster/backfill") == backfill]

    job = server.until(its_runs)[0]["jobName"]
    assert server.finished(job=job)["status"] == "SUCCESS"
    (run,) = its_runs()
    assert steps(run) == {"backfill__s__a": "SUCCESS", "backfill__s__b": "SUCCESS"}
    assert projects["backfill"].column("s.b") == days
    assert built_days(server, "backfill", "s", "a") == built_days(server, "backfill", "s", "b") == len(days)


def test_re_execution_from_failure_runs_only_what_failed(server, projects):
    project = projects["failing"]
    launch(server, "failing_shop")
    failed = server.finished(job="failing_shop")
    assert (failed["status"], steps(failed)["failing__s__broken"]) == ("FAILURE", "FAILURE")

    project.write("late.csv", "y\n10\n")
    server.re_execute(failed, "FROM_FAILURE")
    again = server.finished(2, "failing_shop")
    assert (again["parentRunId"], again["status"]) == (failed["id"], "SUCCESS"), server.log(again)
    assert steps(again) == {"failing__s__broken": "SUCCESS", "failing__s__after": "SUCCESS"}, server.log(again)
    assert project.column("s.after") == [11]
    # These append, so a second build would show.
    assert project.column("s.before") == project.column("s.beside") == [1]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_terminate_stops_a_long_query_and_leaves_the_old_rows(server, projects, kind):
    project, job = projects[kind], f"{kind}_shop"

    def queries():
        return project.sql("select 1 from pg_stat_activity where state = 'active' and query ~ '9[0]{5}'")

    launch(server, job)
    server.until(lambda: steps(server.runs(job)[0]))
    # DuckDB shows its queries to no other process. Ours follows at once on opening the file.
    server.until(queries if kind == "postgres" else lambda: is_open(project))
    (run,) = server.runs(job)
    answer = server.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run["id"])
    assert answer == {"__typename": "TerminateRunSuccess"}
    run = server.finished(job=job)
    # A step whose query went on would be left behind, still in progress.
    assert (run["status"], steps(run)) == ("CANCELED", {f"{kind}__s__a": "FAILURE"})
    assert kind == "duckdb" or not queries()
    assert project.column("s.a") == [1]
    assert project.tables("s") == {"a": "BASE TABLE"}


def is_open(project):
    try:
        with FileLock(project.root / f"{DUCKDB_FILE}.lock", blocking=False):
            return False
    except Timeout:
        return True


# Last, so that the other tests fill the wait for a full minute.
def test_a_schedule_builds_up_to_the_latest_complete_partition(server, projects):
    job = "scheduled_shop_on_often"
    server.finished(job=job)
    run = server.runs(job)[-1]
    assert (run["status"], steps(run)) == ("SUCCESS", {"scheduled__s__a": "SUCCESS"})
    assert tags(run)["dagster/schedule_name"] == "scheduled_often"
    day = datetime.fromisoformat(tags(run)["dagster/partition"])
    fired = datetime.fromtimestamp(ticks(server, "scheduled_often")[-1]["timestamp"], UTC)
    assert day.date() == fired.date() - timedelta(1)
    assert projects["scheduled"].column("s.a")[-1] >= day
