"""What the batching event logs store, against what Dagster's own would."""

from urllib.parse import quote

import dagster as dg
import pytest
import sqlalchemy
from dagster._serdes import serialize_value
from dagster_runs import execute
from workspace import ref


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def instance(request):
    settings = {}
    if request.param == "postgres":
        server = request.getfixturevalue("postgres").new_database()
        url = f"postgresql+psycopg2://teal:{quote(server['password'], safe='')}@127.0.0.1:{server['port']}"
        settings = {"storage": {"postgres": {"postgres_url": f"{url}/{server['database']}"}}}
    with dg.instance_for_test(settings) as instance:
        yield instance


def test_the_stock_storage_finds_all_that_a_run_on_our_executor_wrote(duck, instance):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", f"select * from {ref('s.a')}", columns=[{"name": "x", "tests": "unique"}])
    duck.test("root.never", f"select * from {ref('s.b')}")
    seen = []

    @dg.asset(deps=[["s", "b"]])
    def mine(context):
        seen.append(context.instance.get_latest_materialization_event(dg.AssetKey(["s", "b"])).run_id)
        context.log_event(dg.AssetObservation("elsewhere"))
        if isinstance(engine := getattr(context.instance.event_log_storage, "_engine", None), sqlalchemy.Engine):
            # As when the server restarts during a long step.
            with engine.connect() as connection:
                others = "datname = current_database() and pid <> pg_backend_pid()"
                connection.exec_driver_sql(f"select pg_terminate_backend(pid) from pg_stat_activity where {others}")

    for _ in range(2):
        result, logs = execute(duck.definitions(dg.Definitions(assets=[mine])), instance)
    a, b = (instance.fetch_materializations(dg.AssetKey(["s", name]), limit=1).records[0] for name in "ab")
    assert (seen[-1], b.run_id) == (result.run_id, result.run_id)
    assert b.asset_materialization.tags["dagster/input_event_pointer/s/a"] == str(a.storage_id)
    with instance.event_log_storage.index_connection() as connection:
        stored = dict(connection.exec_driver_sql("select asset_key, last_materialization from asset_keys").all())
    assert (stored['["s", "b"]'], stored['["elsewhere"]']) == (serialize_value(b), None)
    for name, status in (("x__unique", "SUCCEEDED"), ("root__never", "FAILED")):
        history = instance.event_log_storage.get_asset_check_execution_history(dg.AssetCheckKey(b.asset_key, name), 9)
        assert [one.status.value for one in history] == [status] * 2
        assert history[0].evaluation.target_materialization_data.storage_id == b.storage_id
    kinds = [entry.dagster_event_type.value for entry in logs if entry.step_key == "s__a" and entry.dagster_event]
    assert kinds == [
        "ASSET_MATERIALIZATION_PLANNED",
        "STEP_START",
        "STEP_OUTPUT",
        "ASSET_MATERIALIZATION",
        "STEP_SUCCESS",
    ]
