"""`history prune`, and what `drop` and `truncate` do to the history."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import dagster as dg
import pytest
import yaml
from dagster._core.storage.partition_status_cache import get_and_update_asset_status_cache_value
from dagster._core.test_utils import create_run_for_test

from teal_dagster.dagster_ext.instance import open_instance
from teal_dagster.testing.bench import ref

pytestmark = pytest.mark.slow

A, DAYS = dg.AssetKey(["s", "a"]), dg.AssetKey(["s", "days"])
CHECK = dg.AssetCheckKey(A, "total__not_null")
START = datetime.now(UTC).date() - timedelta(days=3)
FIRST, SECOND, THIRD = (str(START + timedelta(days=day)) for day in range(3))
PRUNE = ("history", "prune", "--older-than")


@pytest.fixture
def project(duck):
    duck.profile["partitions"] = {"every": "day", "start": FIRST}
    duck.model("s.a", "select 1 as total", columns=[{"name": "total", "tests": ["not_null"]}])
    duck.model("s.days", f"select date '{FIRST}' as day from {ref('s.a')}", "incremental", partition_by="day")
    return duck


@pytest.fixture(params=["own", pytest.param("postgres", marks=pytest.mark.slow)])
def home(request, project, tmp_path, monkeypatch):
    if request.param == "own":
        return project.root / ".teal"
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    settings = {"telemetry": {"enabled": False}}
    if request.param == "postgres":
        server = request.getfixturevalue("postgres").new_database()
        login = f"{server['user']}:{quote(server['password'], safe='')}"
        url = f"postgresql+psycopg2://{login}@127.0.0.1:{server['port']}/{server['database']}"
        settings["storage"] = {"postgres": {"postgres_url": url}}
    (home / "dagster.yaml").write_text(yaml.safe_dump(settings))
    return home


def partitions(instance):
    """Return the built and the failed, worked out anew as the asset's page does."""
    days = dg.DailyPartitionsDefinition(FIRST)
    instance.wipe_asset_cached_status([DAYS])
    value = get_and_update_asset_status_cache_value(instance, DAYS, days)
    subsets = (
        (value.deserialize_materialized_partition_subsets, value.deserialize_failed_partition_subsets) if value else ()
    )
    return [list(subset(days).get_partition_keys()) for subset in subsets] or [[], []]


def size(home):
    return sum(file.stat().st_size for file in home.rglob("*.db*"))


def test_pruning_keeps_every_status_and_frees_the_disk(project, home):
    project.model(
        "s.a", f"select 1 as total /* {'padding ' * 20_000} */", columns=[{"name": "total", "tests": ["not_null"]}]
    )
    project.cli("run", "--select", "s.a")
    project.model("s.a", "select 1 as total", columns=[{"name": "total", "tests": ["not_null"]}])
    project.cli("run", "--partition", f"{FIRST}..{SECOND}")
    project.model("s.days", "select nope as day", "incremental", partition_by="day")
    project.cli("run", "--partition", THIRD, status=1)
    with open_instance(project.root) as instance:
        failed, backfill, outdated = instance.get_runs()
        (log := home / "storage" / outdated.run_id / "compute_logs").mkdir(parents=True, exist_ok=True)
    assert project.cli(*PRUNE, "1h") == "Removed 0 runs.\n"
    assert project.cli(*PRUNE, "0s", "--dry-run").startswith("Would remove 1 run, ")
    before = size(home)
    assert project.cli(*PRUNE, "0s") == "Removed 1 run, and kept only what is still needed of 2 more.\n"
    assert size(home) <= max(0, before - 400_000)
    assert not [*home.rglob(f"{outdated.run_id}*")] and not log.exists()
    with open_instance(project.root) as instance:
        assert instance.get_runs() == [failed, backfill]
        assert partitions(instance) == [[FIRST, SECOND], [THIRD]]
        (record,) = instance.fetch_materializations(A, limit=9).records
        assert (record.run_id, record.asset_materialization.metadata["dagster/row_count"].value) == (failed.run_id, 1)
        results = instance.event_log_storage.get_asset_check_execution_history(CHECK, limit=9)
        assert ({one.run_id for one in results}, results[0].status.value) == ({failed.run_id}, "SUCCEEDED")
        (step,) = instance.get_run_step_stats(backfill.run_id)
        assert (step.status.value, len(step.materialization_events)) == ("SUCCESS", 2)
        assert not instance.has_job_snapshot(outdated.job_snapshot_id)
        assert instance.has_job_snapshot(backfill.job_snapshot_id)
    project.cli("run", "--select", "s.a")


def test_runs_that_are_unfinished_needed_or_not_ours_stay(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    with open_instance(project.root) as instance:

        def add(job="shop", *, ends=True, **fields):
            run = create_run_for_test(instance, job, status=dg.DagsterRunStatus.STARTED, **fields)
            instance.report_engine_event("Working.", run)
            if ends:
                instance.report_run_failed(run)
            return run.run_id

        runs = {"old": add(), "host's": add("etl"), "parent": add()}
        runs["running"] = add(ends=False, root_run_id=runs["parent"], parent_run_id=runs["parent"])
        for name in ("keyed", "sensor's last"):
            runs[name] = add(tags={"dagster/sensor_name": "files", "dagster/run_key": name})

    def left():
        with open_instance(project.root) as instance:
            return {name: len(instance.all_logs(one)) for name, one in runs.items() if instance.has_run(one)}

    assert "A run is in progress" in project.cli(*PRUNE, "0s")
    assert left() == {"host's": 2, "parent": 2, "running": 1, "keyed": 0, "sensor's last": 2}
    project.cli(*PRUNE, "0s", "--all-runs")
    assert left() == {"parent": 2, "running": 1, "keyed": 0, "sensor's last": 2}


def test_a_bad_age_is_refused_and_no_command_creates_a_history(project):
    assert "'30' is not a duration" in project.cli(*PRUNE, "30", status=2)
    assert project.cli(*PRUNE, "30d") == "There is no history to prune.\n"
    project.cli("drop", "s.a", "--yes")
    assert not (project.root / ".teal").exists()


def test_drop_wipes_the_key_that_definitions_py_gives(project):
    project.write(
        "definitions.py",
        f"from teal_dagster import teal_definitions\ndefs = teal_definitions({str(project.root)!r}, key_prefix='eu')",
    )
    for command, is_built in [(("run", "--select", "s.a"), True), (("drop", "s.a", "--yes"), False)]:
        project.cli(*command)
        with open_instance(project.root) as instance:
            assert bool(instance.get_latest_materialization_event(A.with_prefix("eu"))) is is_built


def test_a_truncated_or_dropped_model_shows_as_not_built(project):
    project.cli("run")
    project.cli("truncate", "s.days", "--yes")
    with open_instance(project.root) as instance:
        assert (instance.get_latest_materialization_event(DAYS), partitions(instance)) == (None, [[], []])
        (record,) = instance.fetch_observations(DAYS, limit=9).records
        assert record.asset_observation.metadata["dagster/row_count"].value == 0
        assert instance.get_latest_materialization_event(A)
    project.cli("run")
    project.cli("drop", "s.a", "--yes")
    with open_instance(project.root) as instance:
        assert partitions(instance) == [[FIRST, SECOND, THIRD], []]
        assert not instance.get_latest_materialization_event(A)
        assert not instance.get_latest_asset_check_evaluation_record(CHECK)
