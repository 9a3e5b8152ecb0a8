"""Merge, scd2 and retries."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dagster as dg
import pytest
from workspace import ref

from teal_dagster import teal_definitions

KEY = {"primary_key_fields": ["shop", "id"]}


def values(rows):
    cells = [f"({shop}, {key}, {'null' if value is None else value})" for (shop, key), value in rows.items()]
    return f"select shop, id, cast(v as int) as v from (values {', '.join(cells)}) t(shop, id, v)"


@pytest.mark.parametrize("seed", [1, 2])
def test_random_changes_against_a_plain_model(ws, seed):
    rng, state, merged, history = random.Random(seed), {(0, 0): 0}, {}, {}
    for _ in range(12):
        for _ in range(rng.choice([0, 1, 5])):
            key = (rng.randrange(2), rng.randrange(4))
            if rng.random() < 0.35 and len(state) > 1:
                state.pop(key, None)
            else:
                state[key] = rng.choice([None, 1, 2])
        merged |= state
        for key in history.keys() | state.keys():
            versions = history.setdefault(key, [])
            if versions and versions[-1]["open"] and (key not in state or versions[-1]["v"] != state[key]):
                versions[-1] |= {"open": False, "replaced": key in state}
            if key in state and not (versions and versions[-1]["open"]):
                versions.append({"v": state[key], "open": True})
        ws.model("s.merged", values(state), "incremental", strategy="merge", **KEY)
        ws.model("s.history", values(state), "incremental", strategy="scd2", **KEY)
        ws.run()

        assert ws.rows("s.merged") == [(*key, merged[key]) for key in sorted(merged)]
        stored = ws.sql("select shop, id, v, valid_from, valid_to from s.history order by shop, id, valid_from")
        expected = [(key, version) for key in sorted(history) for version in history[key]]
        assert [(*row[:3], row[4] is None) for row in stored] == [
            (*key, one["v"], one["open"]) for key, one in expected
        ]
        for (earlier, later), (_, version) in zip(pairwise(stored), expected, strict=False):
            if earlier[:2] == later[:2]:
                assert earlier[3] < earlier[4] <= later[3]
                assert (earlier[4] == later[3]) == version["replaced"]


@pytest.mark.parametrize("strategy", ["merge", "scd2"])
@pytest.mark.parametrize("first_build", [True, False])
def test_bad_keys_are_shown_and_nothing_is_written(ws, strategy, first_build):
    if not first_build:
        ws.model("s.a", values({(1, 1): 1}), "incremental", strategy=strategy, **KEY)
        ws.run()
    bad = "select * from (values (1, 7, 2), (1, 7, 3), (null, 8, 4), (1, 9, 5)) t(shop, id, v)"
    ws.model("s.a", bad, "incremental", strategy=strategy, **KEY)
    output = ws.run(status=1)
    assert "shop = 1, id = 7 (2 rows)" in output
    assert "shop = NULL, id = 8 (1 row)" in output
    assert ws.tables("s") == {} if first_build else ws.sql("select v from s.a") == [(1,)]


@pytest.mark.parametrize(
    ("strategy", "expected"), [("merge", [(5000000000, "x")]), ("scd2", [(1, None), (5000000000, "x")])]
)
def test_columns_change_as_for_append(ws, strategy, expected):
    indexes = [{"name": "by", "fields": ["v"]}]
    for columns in ("1 as v", "'x' as note, 5000000000 as v"):
        ws.model(
            "s.a", f"select 1 as shop, 1 as id, {columns}", "incremental", strategy=strategy, indexes=indexes, **KEY
        )
        ws.run()
    ws.model("s.a", "select 1 as shop, 1 as id", "incremental", strategy=strategy, **KEY)
    assert "no longer returns the column 'v'" in ws.run(status=1)
    assert ws.sql("select v, note from s.a order by v") == expected


def test_scd2_guards_its_history(ws):
    def build(sql, *args, status=0):
        columns = [{"name": "id", "tests": ["unique"]}]
        options = {"primary_key_fields": ["id"], "ignore_changes": ["loaded"], "columns": columns}
        ws.model("s.a", sql + "{% if IsIncremental() %} broken {% endif %}", "incremental", strategy="scd2", **options)
        return ws.run(*args, status=status)

    ws.sql("create schema s; create table s.a as select 1 as id, cast('{}' as json) as v, 0 as loaded")
    build("select 1 as id, cast('{}' as json) as v, 1 as loaded")
    ws.sql("update s.a set valid_from = '2999-01-01'")
    build("select 1 as id, cast('[]' as json) as v, 2 as loaded", "--full-refresh", "--select", "s.a")
    assert "returned no rows" in build("select 1 as id, null as v, 3 as loaded where false", status=1)
    assert "adds the column 'valid_to' itself" in build("select 1 as id, 2 as valid_to", status=1)
    assert ws.sql("select loaded, valid_to > valid_from from s.a order by valid_from") == [(0, True), (2, None)]


def test_the_frame_of_a_merge_is_the_whole_relation(duck):
    duck.model(
        "s.a", "select {{ TaskID }} as shop, 1 as id", "incremental", strategy="merge", is_data_framed=True, **KEY
    )
    duck.model("s.b", f"select * from {ref('s.a')}", persist_inputs=True)
    for task in "122":
        duck.run("--task-name", task)
    assert duck.column("s.b") == [1, 2]


def test_full_refresh_false(duck):
    duck.model("s.a", "select {{ IsIncremental() }} as x", "incremental", full_refresh=False)
    duck.run()
    duck.run("--full-refresh", "--select", "*")
    assert duck.column("s.a") == [False, True]


def test_a_retry_mends_a_passing_fault(pg):
    pg.sql("create sequence tries")
    pg.model("s.a", "select 1 / (nextval('tries') - 1) as x", "incremental", retries=1)
    assert "s.a will be tried again" in pg.run()
    assert pg.column("s.a") == [1]


def failing_after_the_commit(workspace, meanwhile):
    """An IO manager that writes and then fails, once."""
    real, faults = workspace.definitions().resources["teal_io_default"], [OSError("after the commit")]

    @dg.io_manager(required_resource_keys={"teal"})
    def failing_once(context):
        manager = real.resource_fn(context)
        write = manager.handle_output

        def write_then_fail(output_context, order):
            yield from write(output_context, order)
            if faults:
                meanwhile()
                raise faults.pop()

        manager.handle_output = write_then_fail
        return manager

    return {"teal_io_default": failing_once}


def test_a_retry_after_the_commit_appends_nothing_though_another_run_wrote_in_between(ws):
    def another_run():
        # On another thread, as Dagster keeps its context by thread.
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(ws.materialize).result().success

    ws.model("s.a", "select 1 as x", "incremental", retries=1)
    result = ws.materialize(resources=failing_after_the_commit(ws, another_run))
    assert (result.success, result.retry_attempts_for_node("s__a"), ws.column("s.a")) == (True, 1, [1, 1])


def shop_job(root):
    return teal_definitions(root).resolve_job_def("shop")


def test_a_re_execution_from_failure_after_the_commit_appends_nothing(duck):
    duck.model("s.a", "select 1 as x", "incremental")
    job = dg.build_reconstructable_job(__name__, "shop_job", (str(duck.root),))
    with dg.instance_for_test() as instance:
        resources = failing_after_the_commit(duck, lambda: None)
        failed = job.get_definition().execute_in_process(instance=instance, resources=resources, raise_on_error=False)
        again = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
        with dg.execute_job(
            job, instance, reexecution_options=again, tags={"dagster/is_resume_retry": "true"}
        ) as result:
            assert len(result.get_step_success_events()) == 1
    assert duck.column("s.a") == [1]


def test_a_script_that_committed_midway_is_not_retried(duck):
    duck.sql("create table log (x int)")
    duck.model("s.a", "insert into log values (1); commit; select error('late')", "custom", retries=2)
    duck.run(status=1)
    assert duck.column("log") == [1]


def test_tags_and_owners(duck):
    duck.model("s.a", "select 1 as x", tags=["finance"], owners=["team:data", "data@example.com"])
    duck.model("s.b", "select 1 as x")
    assert duck.statuses("--select", "tag:finance") == {"s.a": "ok"}
    spec = duck.definitions().resolve_assets_def(["s", "a"]).get_asset_spec()
    assert ("finance" in spec.tags, spec.owners) == (True, ["team:data", "data@example.com"])
    assert spec.code_version == duck.sql("select code_version from _teal.models")[0][0]


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ({"materialization": "incremental", "strategy": "merge"}, "'strategy: merge' needs 'primary_key_fields'"),
        ({"strategy": "scd2", **KEY}, "'strategy' needs 'materialization: incremental'"),
        ({"materialization": "view", "partition_by": "x"}, "'partition_by' needs 'materialization: incremental'"),
        ({"materialization": "incremental", "partition_by": "x"}, "'partition_by' needs 'partitions'"),
        ({"ignore_changes": ["x"]}, "'ignore_changes' needs 'strategy: scd2'"),
        ({"columns": [{"name": "x", "tests": ["notnull"]}]}, "Did you mean 'not_null'?"),
        ({"columns": [{"name": "x", "tests": [{"accepted_values": []}]}]}, "must be one of"),
        ({"columns": [{"name": "x", "tests": [{"references": "s.chld.x"}]}]}, "Did you mean 's.child'?"),
        (
            {"columns": [{"name": "x", "tests": [{"references": "s.child.x"}]}]},
            "reads 's.child', which is built after it",
        ),
        ({"tests": [{"name": "s.t", "severity": "loud"}]}, "'severity' must be 'error' or 'warn'"),
        ({"owners": ["someone"]}, "Each of 'owners'"),
        ({"tags": ["two words"]}, "Each of 'tags'"),
        ({"retries": -1}, "'retries' should be greater than or equal to 0"),
    ],
)
def test_a_combination_with_no_meaning(duck, profile, expected):
    duck.model("s.a", "select 1 as x", **profile)
    duck.model("s.child", f"select * from {ref('s.a')}")
    assert any("s/a.sql:1: " in line and expected in line for line in duck.run(status=2).splitlines())


def test_a_described_column_must_exist(ws):
    ws.model("s.a", "select 1 as amount", columns=[{"name": "amuont", "description": "In cents."}])
    assert "a.sql:1: 'columns' names the column 'amuont', which the query does not return" in ws.run(status=1)


def test_records_of_format_1_go_on(duck):
    """As the first release wrote them, with one batch waiting."""
    batch = "select cast('{{ TaskID }}' as int) as batch"
    duck.model("s.a", batch, "incremental", is_data_framed=True)
    duck.model("s.b", f"select * from {ref('s.a')}", "incremental", persist_inputs=True)
    duck.run("--task-name", "1")
    duck.run("--task-name", "2", "--select", "s.a")
    ledger = {"epoch": "e", "rebuilt": False, "first": 1, "batch": 2, "delivered": {"s.b": 1}}
    states = {"s.a": {"run": "r", "ledger": ledger}, "s.b": {"received": {"s.a": {"epoch": "e", "batch": 1}}}}
    for name, state in states.items():
        duck.sql(f"update _teal.models set format_version = 1, state = '{json.dumps(state)}' where model = '{name}'")
    duck.run("--task-name", "3")
    assert duck.column("s.b") == [1, 2, 3]
    assert [duck.rows(f"_teal.{name}") for name in duck.tables("_teal") if name != "models"] == [[]]
