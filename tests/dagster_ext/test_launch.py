"""What a run from the terminal or from the Launchpad leaves in Dagster."""

import json
import logging
import os

import dagster as dg
import pytest
import sqlglot
from dagster_runs import execute
from workspace import ENDLESS, read_until, ref, wait_until

from teal_dagster.dagster_ext.instance import open_instance

pytestmark = pytest.mark.slow

TRANSLATED = """
import os
import dagster as dg
from teal_dagster import TealTranslator, teal_definitions

print("loading")
os.environ["SET_BY_DEFINITIONS"] = "1"

class Flat(TealTranslator):
    def get_asset_spec(self, data):
        return data.spec.replace_attributes(key=dg.AssetKey([data.spec.key.path[0], data.model.table]))

@dg.definitions
def defs():
    other = teal_definitions("../other", key_prefix="west")
    return dg.Definitions.merge(other, teal_definitions(".", translator=Flat(), key_prefix="east"))
"""


def test_a_terminal_run_records_the_keys_of_definitions_py(duck, workspace_on):
    workspace_on("duckdb", folder="other").model("s.a", "select 1 as x")
    duck.model("s.a", "select 1 as x", columns=[{"name": "x", "tests": ["unique"]}])
    duck.model("s.b", f"select * from {ref('s.a')}")
    duck.write("definitions.py", TRANSLATED)
    duck.cli("run", "--select", "s.a")
    with duck.process("run", "--select", "s.b", "--log-output", "json") as process:
        assert process.wait() == 0, process.stdout.read()
    assert "SET_BY_DEFINITIONS" not in os.environ
    with open_instance(duck.root) as instance:
        assert {key.to_user_string() for key in instance.all_asset_keys()} == {"east/a", "east/b"}
        assert instance.get_latest_asset_check_evaluation_record(
            dg.AssetCheckKey(dg.AssetKey(["east", "a"]), "x__unique")
        )
        run = instance.get_runs()[0]
        assert (run.job_name, run.remote_job_origin.location_name) == ("east_shop", "shop")
        assert run.run_config["resources"].keys() == {"teal_east"}


def test_a_definitions_py_that_fails_is_a_warning(duck):
    duck.model("s.a", "select 1 as x")
    duck.write("definitions.py", "import os\nimport not_installed\n")
    assert "definitions.py:2: ModuleNotFoundError" in duck.cli("run")
    assert "definitions.py" not in duck.run()
    assert duck.column("s.a") == [1]


def test_a_killed_run_fails_by_itself_and_frees_its_pool(duck, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    duck.model("s.slow", ENDLESS, pool="warehouse")
    with open_instance(duck.root) as instance:
        storage = instance.event_log_storage
        storage.set_concurrency_slots("warehouse", 1)
        with duck.process("run", "--log-level", "debug") as process:
            read_until(process, "STEP_START")
            assert instance.get_runs()[0].status is dg.DagsterRunStatus.STARTED
            assert storage.get_concurrency_info("warehouse").active_slot_count == 1
        wait_until(lambda: instance.get_runs()[0].status is dg.DagsterRunStatus.FAILURE, 60)
        assert storage.get_concurrency_info("warehouse").active_slot_count == 0


@pytest.mark.parametrize("profile", [{"pool": "heavy"}, {"tags": ["heavy"]}], ids=json.dumps)
def test_dagsters_limits_can_name_models(duck, profile):
    for name in "abc":
        duck.model(f"s.{name}", "select 1 as x", **profile)
    with dg.instance_for_test() as instance:
        instance.event_log_storage.set_concurrency_slots("heavy", 1)
        result, logs = execute(duck.definitions(), instance, tag_concurrency_limits=[{"key": "heavy", "limit": 1}])
    kinds = [entry.dagster_event_type.value for entry in logs if entry.is_dagster_event]
    assert result.success
    assert [kind for kind in kinds if kind in ("STEP_START", "STEP_SUCCESS")] == ["STEP_START", "STEP_SUCCESS"] * 3


def test_a_pool_and_tags_are_no_change(duck):
    duck.model("s.a", "select 1 as x", description="One")
    duck.run()
    duck.model("s.a", "select 1 as x", pool="heavy", tags=["big"])
    assert duck.statuses("--changed") == {"s.a": "unchanged"}
    duck.model("s.a", "select 1 as x", pool="very heavy")
    assert "a.sql:1: 'pool' is a name with no spaces" in duck.run(status=2)


def test_advice_names_flags_only_in_a_terminal(duck):
    duck.model("s.a", "select 1 as x", "incremental")
    duck.run()
    duck.model("s.a", "select 1 as x", "view")
    assert "`--full-refresh --select s.a` would discard" in duck.run(status=1)
    message = duck.materialize().failure_data_for_node("s__a").user_failure_data.description
    assert 'A full refresh of s.a (`full_refresh: ["s.a"]` in the run config) would discard' in message
    assert "--" not in message
    assert duck.materialize(run_config={"resources": {"teal": {"config": {"full_refresh": ["s.a"]}}}}).success


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"input_data": "{oops"}, r"resources\.teal\.config\.input_data: The input data is not JSON"),
        ({"full_refresh": ["s.ordres"]}, r"resources\.teal\.config\.full_refresh: .*matches no model.*s\.orders"),
    ],
)
def test_a_mistake_in_run_config_starts_no_run(duck, config, expected):
    duck.model("s.orders", "select 1 as x")
    instance = dg.DagsterInstance.ephemeral()
    with pytest.raises(dg.DagsterInvalidConfigError, match=expected):
        duck.materialize(run_config={"resources": {"teal": {"config": config}}}, instance=instance)
    assert instance.get_runs() == []


def test_sqlglot_is_quiet_about_our_sql_and_not_about_the_hosts(duck, caplog):
    duck.model("s.a", "vacuum analyze; call pragma_version(); select 1 as x", "custom")
    duck.model("s.b", "select json_extract('{}', '$.a[#-1]') as x, version() as v")
    assert duck.materialize().success
    duck.run("--changed")
    logger = logging.getLogger("sqlglot")
    assert (logger.level, logger.filters) == (logging.NOTSET, [])
    sqlglot.parse("vacuum the_hosts_table", "duckdb")
    (warning,) = (record.message for record in caplog.records if record.name == "sqlglot")
    assert "the_hosts_table" in warning
