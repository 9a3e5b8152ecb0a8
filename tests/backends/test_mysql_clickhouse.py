"""What is particular to the two databases without transactional DDL."""

import importlib.util
import logging
import random
import signal
import threading
import time
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest
from cluster import free_port
from generated_values import ONLY, SHARED, decimal, generated_table
from workspace import read_until, ref, wait_until

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.backends.batches import BATCH_BYTES
from teal_dagster.backends.clickhouse import lease
from teal_dagster.backends.clickhouse.draft import ClickHouseDraft
from teal_dagster.backends.frames import Frame
from teal_dagster.backends.mysql.draft import MySQLDraft
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.materialize.build import build
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.loader.load import load_project


@pytest.fixture(params=["mysql", "clickhouse"])
def kind(request):
    return request.param


def moment(rng):
    return datetime(1901, 1, 1) + timedelta(microseconds=rng.randrange(10**16))


# Without NaN, infinity and far dates, which these databases refuse.
FINITE = {
    **{name: make for name, make in (SHARED | ONLY["duckdb"]).items() if name not in ("blob", "decimal(38, 37)")},
    "real": lambda rng: rng.uniform(-1e30, 1e30),
    "double precision": lambda rng: rng.random() * 10 ** rng.randint(-99, 99),
    "decimal(30, 30)": decimal(30, 30),
    "date": lambda rng: date.fromordinal(rng.randint(700_000, 830_000)),
    "timestamp": moment,
    "timestamptz": lambda rng: f"{moment(rng)}+02",
    "timestamp_s": lambda rng: moment(rng).replace(microsecond=0),
    "timestamp_ns": moment,
}


@pytest.mark.parametrize("seed", [1, 2])
def test_generated_tables_go_there_and_back(workspace_on, kind, seed, request):
    workspace = workspace_on("duckdb", kind)
    types = FINITE | ({"blob": ONLY["duckdb"]["blob"]} if kind == "mysql" else {})
    if kind == "mysql":
        request.getfixturevalue("mysql").sql(f"set global local_infile = {seed - 1}")
    kinds, query = generated_table(random.Random(seed), types)
    kept = {
        f"c{at}": name for at, name in enumerate(kinds) if not name.endswith("[]") or name in ("bigint[]", "text[]")
    }
    columns = ", ".join(f"coalesce({one}, []) as {one}" if name.endswith("[]") else one for one, name in kept.items())
    workspace.sql(f"create table generated_rows as select id, {columns} from ({query})")
    workspace.model("s.a", "select * from generated_rows")
    workspace.model("t.there", f"select * from {ref('s.a')}", connection="other")
    workspace.model("u.back", f"select * from {ref('t.there')}")
    workspace.run()
    for column, name in kept.items():
        back = f"cast(b.{column} as json)" if kind == "mysql" and name.endswith("[]") else f"b.{column}"
        pairs = f"select cast(a.{column} as text) as sent, cast(cast({back} as {name}) as text) as got"
        rows = workspace.sql(f"{pairs} from s.a a join u.back b using (id)")
        assert (name, len(rows), [got for _, got in rows]) == (name, 25, [sent for sent, _ in rows])


@pytest.mark.parametrize(
    ("target", "expression"),
    [
        ("mysql", "'nan'::double"),
        ("mysql", "date 'infinity'"),
        ("mysql", "date '20000-01-01'"),
        ("mysql", "timestamp_ns '2020-01-01 00:00:00.000000001'"),
        ("clickhouse", "date '1800-01-01'"),
        ("clickhouse", "timestamp '2500-01-01'"),
        ("clickhouse", "null::int[]"),
    ],
)
def test_a_value_that_the_target_cannot_hold_names_its_column(workspace_on, target, expression):
    workspace = workspace_on("duckdb", target)
    workspace.model("s.a", f"select 1 as fine, {expression} as tricky")
    workspace.model("t.b", f"select * from {ref('s.a')}", connection="other")
    assert "tricky" in workspace.run(status=1)


@pytest.mark.parametrize(("kind", "local_infile"), [("mysql", 0), ("mysql", 1), ("clickhouse", None)])
def test_wide_rows_travel_in_batches_of_bounded_size(workspace_on, kind, local_infile, request):
    workspace = workspace_on(kind)
    workspace.model("s.a", "select 1 as x")
    if kind == "mysql":
        request.getfixturevalue("mysql").sql(f"set global local_infile = {local_infile}")
    # The narrow rows make the average width a poor guide.
    given = pa.record_batch({"t": ["x" * 100_000] * 200 + [""] * 20_000})
    columns = [Column("t", SqlType(Family.TEXT))]
    with workspace.session() as session:
        table = session.load("wide", Frame(columns, "", given.schema, iter([given])))
        with session.export(table, columns, "duckdb") as frame:
            batches = list(frame.batches)
    assert max(batch.nbytes for batch in batches) < 1.1 * BATCH_BYTES < given.nbytes
    assert pa.concat_batches(batches).sort_by("t") == given.sort_by("t")


def test_from_mysql_through_duckdb_to_clickhouse_twice(workspace_on, mysql):
    workspace = workspace_on("duckdb", "mysql")
    workspace.connections["reports"] = {"type": "clickhouse", "config": {"path": "store/reports"}}
    mysql.sql("create table app.orders (id int primary key, shop varchar(9), total decimal(9, 2))")
    newer = "{% if IsIncremental() %} where id > (select max(id) from {{ this() }}) {% endif %}"
    workspace.model(
        "staging.orders", f"select * from orders {newer}", "incremental", connection="other", is_data_framed=True
    )
    workspace.model("dds.orders", f"select * from {ref('staging.orders')}", "incremental", persist_inputs=True)
    totals = f"select shop, sum(total) as total from {ref('dds.orders')} group by shop"
    workspace.model("mart.totals", totals, connection="reports", primary_key_fields=["shop"])
    for rows in ("(1, 'north', 1.25), (2, 'south', 2)", "(3, 'north', 10)"):
        mysql.sql(f"insert into app.orders values {rows}")
        workspace.run()
    assert workspace.texts("select * from mart.totals", "reports") == ["north|11.25", "south|2"]


@pytest.mark.parametrize("swapped", [False, True])
def test_dying_around_the_swap_loses_and_doubles_no_batch(workspace_on, kind, swapped, monkeypatch):
    workspace = workspace_on("duckdb", kind)
    workspace.model("s.a", "select {{ TaskID }} as id", "incremental", is_data_framed=True)

    def consumer(more):
        sql = f"select id{more} from {ref('s.a')}"
        workspace.model("t.b", sql, "incremental", connection="other", persist_inputs=True)

    consumer("")
    workspace.run("--task-name", "1")
    workspace.run("--task-name", "2", "--select", "s.a")
    # A new column sends MySQL's increment through a swap too.
    consumer(", 0 as extra")
    draft_class: type[AsideDraft] = {"mysql": MySQLDraft, "clickhouse": ClickHouseDraft}[kind]
    swap, project = draft_class.swap, load_project(workspace.root)

    def die(draft):
        if swapped:
            swap(draft)
        raise SystemExit

    with monkeypatch.context() as patch, Run(project, Task("")) as run, pytest.raises(SystemExit):
        patch.setattr(draft_class, "swap", die)
        build(run, BuildRequest(project.models["t.b"]), logging.getLogger())
    workspace.run("--task-name", "3")
    assert workspace.texts("select id from t.b", "other") == ["1", "2", "3"]
    with workspace.session("other") as session:
        assert {name for name in session.relations() if name.startswith("t.")} == {"t.b"}


def test_a_signal_stops_the_query_and_keeps_the_old_rows(workspace_on, kind):
    workspace = workspace_on(kind)
    workspace.model("s.a", "select 1 as x")
    workspace.run()
    slow = {
        "mysql": "select benchmark(1e11, sha2(rand(), 256)) as x",
        "clickhouse": "select max(sipHash64(number)) as x from numbers(1e13)",
    }
    workspace.model("s.a", slow[kind])
    with workspace.process("run", "--log-level", "debug") as process:
        read_until(process, "STEP_START")
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        read_until(process, "The run was cancelled.")
        assert process.wait(60) == 1
    assert workspace.texts("select * from s.a") == ["1"]


@pytest.mark.parametrize(
    ("target", "profile", "sql", "expected"),
    [
        ("mysql", {"materialization": "custom"}, "-- it's\ncreate table t (x int)", "set 'atomic: false'"),
        (
            "mysql",
            {"materialization": "custom", "atomic": False, "retries": 1},
            "drop table t",
            "cannot have 'retries'",
        ),
        ("clickhouse", {"indexes": [{"name": "i", "fields": ["x"]}]}, "select 1 as x", "'indexes' must all be unique"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused_as_the_project_loads(workspace_on, target, profile, sql, expected):
    workspace = workspace_on(target)
    workspace.model("s.a", sql, **profile)
    assert expected in workspace.run(status=2)


def test_a_missing_extra_names_the_install_command(workspace_on, monkeypatch):
    workspace = workspace_on("clickhouse")
    workspace.model("s.a", "select 1 as x")
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "clickhouse_connect" else find(name, *rest)
    )
    assert "pip install '.[clickhouse]'" in workspace.run(status=1)


@pytest.mark.parametrize("kind", ["mysql", "clickhouse"])
def test_a_mistyped_tls_mode_is_refused(workspace_on, kind):
    workspace = workspace_on("duckdb")
    config = {"host": "127.0.0.1", "port": free_port(), "database": "app", "user": "u", "db_sslmode": "disabled"}
    workspace.connections["default"].update(type=kind, config=config)
    workspace.model("s.a", "select 1 as x")
    assert "'db_sslmode' must be one of" in workspace.run(status=1)


def test_mysql_tls_and_a_wrong_password(workspace_on, mysql):
    workspace = workspace_on("mysql")
    config = workspace.connections["default"]["config"]
    workspace.write("root.pem", mysql.authority.cert_pem.bytes())
    config.update(db_root_cert="root.pem", db_sslmode="verify-full")
    workspace.model("s.a", "select 1 as x")
    assert "certificate" in workspace.run(status=1)
    config.update(host="localhost")
    workspace.save()
    workspace.run()
    config.update(password="wrong-4711")
    workspace.save()
    output = workspace.run(status=1)
    assert ("Cannot open the connection 'default': Access denied" in output, "4711" in output) == (True, False)


def test_mysql_keeps_a_table_that_has_a_trigger(workspace_on, mysql):
    workspace = workspace_on("mysql")
    workspace.model("s.a", "select 1 as x")
    workspace.run()
    mysql.sql("create trigger s.theirs before insert on s.a for each row set new.x = 2")
    assert "would lose the trigger or foreign key theirs" in workspace.run(status=1)


def test_the_lease_that_guards_a_clickhouse_server(workspace_on, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 18)
    workspace, order = workspace_on("clickhouse"), []
    workspace.model("s.a", "select 1 as x")

    def hold(name, until):
        with workspace.session() as session:
            mine = lease.Lease(session.link, "s.a")
            with mine.held(lambda: order.append(f"{name} waits")):
                order.append(f"{name} in")
                wait_until(lambda: until(session.link))
                mine.require_held()
                order.append(f"{name} out")

    def renewed_and_wanted(link):
        return "second waits" in order and link.rows("select 1 from _teal.leases having max(until) > min(until)")

    first = threading.Thread(target=hold, args=("first", renewed_and_wanted))
    first.start()
    wait_until(lambda: order)
    hold("second", lambda _: True)
    first.join()
    assert order == ["first in", "second waits", "first out", "second in", "second out"]
