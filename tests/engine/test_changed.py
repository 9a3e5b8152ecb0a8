"""`--changed` builds exactly what is out of date."""

import json
import random
from datetime import UTC, datetime

import dagster as dg
import duckdb
import pytest
from workspace import ref

from teal_dagster.backends import inspector
from teal_dagster.engine.changes import marks

pytestmark = pytest.mark.slow


def built(workspace, *args, **options):
    statuses = workspace.statuses("--changed", *args, **options)
    return sorted(name for name, status in statuses.items() if status != "unchanged")


def reasons(workspace, *args):
    found = json.loads(workspace.cli("explain", "--changed", "--format", "json", *args))
    return {one["name"]: one["reason"] for one in found}


def test_what_may_read_the_clock_chance_or_the_unseen_is_never_skipped(duck):
    duck.sql("create table t as select 1 as x; create macro initcap(y) as (select max(x) from t)")
    duck.sql("create view late as select current_date as day; create sequence numbers")
    duck.write("a.csv", "x\n1\n")
    expected = {
        "select now() as x": "calls now()",
        "select 1 as x where current_date > date '2020-01-01'": "current_date",
        "select random() as x": "calls random()",
        "select nextval('numbers') as x": "calls nextval()",
        "select initcap(1) as x": "calls initcap()",
        "select age(timestamp '2020-01-01') as x": "calls age()",
        "select * from t using sample 50%": "a sample",
        "select * from late": "the view main.late",
        "select * from query_table('t')": "calls query_table()",
        "select * from read_csv('a' || '.csv')": "calls read_csv()",
        "select table_name from information_schema.tables": "cannot be seen",
        "select getvariable('x') as x": "calls getvariable()",
        "select 1 as x where '{{ TaskID }}' = 'a'": "task's name",
        "select * from (select '{{ TaskID }}' as task) where task = 'a'": "task's name",
        "select {% if TaskID == 'a' %} 1 {% else %} 2 {% endif %} as x": "task's name",
        "select cast('{{ TaskID }}' as text) as task, '{{ TaskUUID }}' as id": None,
        "select year(date '2020-01-01') as current_price, list_sum([1]) as x from range(2), t -- not now()": None,
    }
    for number, sql in enumerate(expected):
        duck.model(f"s.m{number}", sql)
    duck.run("--task-name", "a")
    found = reasons(duck, "--task-name", "b")
    for number, (sql, reason) in enumerate(expected.items()):
        assert reason in (found[f"s.m{number}"] or "") if reason else not found[f"s.m{number}"], (
            sql,
            found[f"s.m{number}"],
        )


def test_postgres_functions_and_times_in_text(pg):
    pg.sql("create table t (x int); create function total() returns bigint stable return (select sum(x) from t)")
    pg.model("s.own", "select total() as x")
    pg.model("s.text", "select timestamp 'now' as x")
    pg.model("s.pure", "select to_char(date '2020-01-01', 'YYYY') as y, gcd(x, 2) from t")
    pg.run()
    assert built(pg) == ["s.own", "s.text"]


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("hugeint", "0", "-1"),
        ("decimal(38, 2)", "0", "-0.01"),
        ("interval", "30 days", "1 month"),
        ("int[]", "[]", None),
        ("double", "0.0", "-0.0"),
        ("text collate nocase", "a", "A"),
    ],
)
def test_values_that_duckdb_hashes_alike_differ(duck, kind, before, after):
    digests = set()
    duck.model("s.a", "select 1")
    for value in (before, after):
        with duck.session() as session:
            session.execute(f"create or replace table t (x {kind})")
            session.execute(f"insert into t values ({session.literal(value) if value else 'null'})")
            digests.add(str(session.inspector.row_digest(session.backend.relation("main", "t"))))
    assert len(digests) == 2


def test_views_are_followed_down_to_their_tables(ws):
    ws.sql("create table t as select 1 as x; create view inner_view as select * from t")
    ws.sql("create view outer_view as select * from inner_view")
    ws.model("s.a", "select * from outer_view")
    ws.run()
    assert built(ws) == []
    for change, rows in [
        ("update t set x = 2", [2]),
        ("create or replace view inner_view as select -x as x from t", [-2]),
    ]:
        ws.sql(change)
        assert (built(ws), ws.column("s.a")) == (["s.a"], rows)


def test_large_tables(ws, monkeypatch):
    monkeypatch.setattr(inspector, "SMALL_TABLE_ROWS", 2)
    ws.sql("create table t as select i as id, 0 as v from generate_series(1, 5) g(i)")
    ws.model("s.a", "select id from t")
    ws.model("s.b", f"select count(*) as n from {ref('s.a')}")
    ws.model("s.log", "select i from generate_series(1, 5) g(i)", "incremental")
    for _ in range(2):
        ws.run()
    assert built(ws) == []
    ws.sql("update t set v = 1")
    built(ws)
    ws.sql("update t set v = 2")
    assert built(ws) == ["s.a"]
    ws.sql("update s.a set id = 9 where id = 1")
    assert (built(ws), len(ws.rows("s.log"))) == (["s.a"], 10)


@pytest.mark.parametrize("small", [0, 1000])
def test_a_files_content_counts_and_not_its_clock(duck, monkeypatch, small):
    monkeypatch.setattr(marks, "_SMALL_FILE_BYTES", small)
    duck.write("in/a.csv", "x\n1\n")
    duck.model("s.a", "select * from 'in/*.csv'")
    built(duck)
    duck.write("in/a.csv", "x\n1\n")
    assert built(duck) == []
    duck.write("in/a.csv", "x\n2\n")
    assert reasons(duck) == {"s.a": "in/*.csv has other contents"}


def test_inputs_vouch_for_a_script_and_for_python(duck):
    duck.sql("create table t as select 1 as x")
    duck.write("rates.csv", "x\n1\n")
    duck.write("assets/models/s/helper.py", "FACTOR = 1")
    duck.model("s.script", "create or replace table {{ this() }} as from t", "custom", inputs=["t"])
    duck.python("s.py", "import pandas\nreturn pandas.read_csv('rates.csv')", inputs=["rates.csv"])
    duck.python("s.free", "import pandas\nreturn pandas.DataFrame({'x': [1]})")
    duck.model("s.all", " union all ".join(f"from {ref(name)}" for name in ("s.script", "s.py", "s.free")))

    def again():
        lines = map(json.loads, duck.cli("run", "--changed", "--log-output", "json").splitlines())
        return sorted(line["model"] for line in lines if line.get("status") == "ok")

    again()
    assert again() == ["s.free"]
    duck.sql("update t set x = 2")
    duck.write("rates.csv", "x\n3\n")
    assert (again(), duck.column("s.all")) == (["s.all", "s.free", "s.py", "s.script"], [1, 2, 3])
    duck.write("assets/models/s/helper.py", "FACTOR = 2")
    assert again() == ["s.free", "s.py"]


def test_an_incremental_runs_when_its_inputs_or_its_batches_change(duck):
    duck.sql("create table t as select 1 as id")
    newer = "{% if IsIncremental() %} where id > (select max(id) from {{ this() }}) {% endif %}"
    duck.model("s.feed", f"select id from t {newer}", "incremental", is_data_framed=True)
    duck.model("s.sink", f"select * from {ref('s.feed')}", "incremental", persist_inputs=True)
    duck.run()
    assert built(duck) == []
    duck.sql("insert into t values (2)")
    assert built(duck, "--select", "s.feed") == ["s.feed"]
    assert (built(duck), built(duck), duck.column("s.sink")) == (["s.sink"], [], [1, 2])


def test_a_partitioned_model_runs_when_a_partition_is_due(duck):
    duck.profile["partitions"] = {"every": "month", "start": "2024-01-01"}
    duck.model("s.a", "select date '2024-01-05' as day", "incremental", partition_by="day")
    assert built(duck, "--partition", "2024-01-01") == ["s.a"]
    assert built(duck, "--partition", "2024-01-01") == []
    assert (built(duck), built(duck)) == (["s.a"], [])


@pytest.mark.parametrize("blocking", [True, False])
def test_a_test_is_skipped_only_if_it_passed_on_these_inputs(duck, blocking):
    duck.sql("create table limits as select 5 as most")
    duck.model("s.a", "select 3 as x")
    duck.test("s.small", f"select * from {ref('s.a')}, limits where x > most", blocking=blocking, severity="error")
    duck.run("--with-tests=false")
    assert (built(duck), built(duck)) == (["s.small"], [])
    duck.sql("update limits set most = 2")
    assert built(duck, status=3) == built(duck, status=3) == ["s.small"]


def test_run_config_and_a_schedule_ask_for_it_and_the_data_version_follows_the_rows(duck):
    def versions(result):
        events = (event.materialization for event in result.get_asset_materialization_events())
        return {
            one.asset_key.path[-1]: (one.tags["dagster/data_version"], "teal/unchanged" in one.metadata)
            for one in events
        }

    duck.profile["schedules"] = [{"name": "often", "cron": "* * * * *", "changed": True}]
    duck.sql("create table t as select 1 as x, 1 as y")
    duck.model("s.a", "select * from t", "view")
    duck.model("s.b", f"select x from {ref('s.a')}", columns=[{"name": "x", "tests": ["unique"]}])
    first = versions(duck.materialize())
    config = {"resources": {"teal": {"config": {"changed": True}}}}
    assert versions(duck.materialize(run_config=config)) == {name: (one, True) for name, (one, _) in first.items()}
    duck.sql("update t set y = 2")
    second = versions(duck.materialize())
    assert (second["a"] != first["a"], second["b"]) == (True, first["b"])
    definitions = duck.definitions()
    job = definitions.resolve_job_def(definitions.schedules[0].job_name)
    context = dg.build_schedule_context(scheduled_execution_time=datetime.now(UTC))
    (request,) = definitions.schedules[0].evaluate_tick(context).run_requests
    assert versions(job.execute_in_process(request.run_config))["b"] == (first["b"][0], True)


def test_an_edit_that_waits_for_a_batch_keeps_its_mark_and_its_sql(duck):
    duck.model("s.feed", "select 1 as x", "incremental", is_data_framed=True)
    with dg.instance_for_test() as instance:
        seen = []
        for column, selection in [("old", None), ("new", "s/b")]:
            duck.model("s.b", f"select x as {column} from {ref('s.feed')}", persist_inputs=True)
            assert duck.materialize(instance=instance, selection=selection).success
            latest = instance.get_latest_materialization_event(dg.AssetKey(["s", "b"])).asset_materialization
            seen.append((latest.tags["dagster/code_version"], latest.metadata["teal/sql"]))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("seed", range(3))
def test_after_random_changes_every_table_is_as_a_build_from_nothing(duck, seed):
    rng, names = random.Random(seed), [f"s.m{number}" for number in range(7)]
    reads = {name: rng.sample(["t0", "t1", *names[:position]], 2) for position, name in enumerate(names)}
    kinds, queries = {}, {}

    def edit(name, broken=False):
        rows = " union all ".join(f"select x from <{one}>" for one in reads[name])
        queries[name] = f"select distinct (x * {rng.randint(1, 2)}) % {rng.randint(3, 5)} as x from ({rows})"
        kinds[name] = rng.choice(["table", "table", "view"])
        sql = queries[name].replace("<t0>", "t0").replace("<t1>", "t1")
        for one in names:
            sql = sql.replace(f"<{one}>", ref(one))
        duck.model(name, "select oops" if broken else sql, kinds[name])

    def from_nothing():
        with duckdb.connect() as oracle:
            oracle.execute("create schema s")
            for table in ("t0", "t1"):
                oracle.execute(f"create table {table} as select unnest(?) as x", [duck.column(table)])
            for name in names:
                oracle.execute(f"create table {name} as {queries[name].replace('<', '').replace('>', '')}")
            return {name: sorted(oracle.execute(f"from {name}").fetchall()) for name in names}

    duck.sql("create table t0 as select 1 as x; create table t1 as select 2 as x")
    for name in names:
        edit(name)
    duck.run()
    for _ in range(5):
        for action in rng.sample(["edit", "data", "failure", "part", "by hand"], 2):
            name = rng.choice(names)
            if action == "data":
                duck.sql(f"update t{rng.randint(0, 1)} set x = {rng.randint(0, 9)}")
            elif action == "by hand":
                duck.sql(f"create or replace {duck.tables('s')[name[2:]].split()[-1]} {name} as select 77 as x")
            else:
                edit(name, broken=action == "failure")
            if action in ("failure", "part"):
                duck.run("--select", f"+{name}" if action == "failure" else name, status=int(action == "failure"))
            if action == "failure":
                edit(name)
        built(duck)
        assert {name: duck.rows(name) for name in names} == from_nothing()
        assert not any(reasons(duck).values())


def test_a_view_that_duckdb_respells_as_it_saves_it_is_unchanged(duck):
    duck.model("s.a", "select cast(1 as text) as x, date '2020-01-01' as day, 1e3 as y, 1::numeric as z", "view")
    duck.model("s.b AS c", f"select x from {ref('s.a')} join {ref('s.a')} as b using (x)", "view")
    duck.run()
    assert set(reasons(duck).values()) == {None}
    duck.sql("create or replace view s.a as select cast(2 as text) as x")
    assert "changed or removed" in reasons(duck)["s.a"]
