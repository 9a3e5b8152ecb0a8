"""A PostgreSQL database that others use too: their locks, publications, row policies and privileges."""

import psycopg
import pytest
from cluster import connect
from workspace import read_until, ref, wait_until

DAYS = {"every": "day", "start": "2024-01-01"}


def as_admin(workspace, statements):
    config = workspace.connections["default"]["config"]
    with connect(config["port"], config["database"], "postgres") as admin:
        admin.execute(statements)


def build_a_and_its_view(pg, kind="table", **profile):
    pg.model("s.a", "select 1 as x", kind, **profile)
    pg.model("s.v", f"select x from {ref('s.a')}", "view")
    pg.run()


@pytest.mark.parametrize(
    ("before", "after", "command", "rows"),
    [
        ("table", ("select 2 as x", "table"), "run", [2]),
        ("table", ("select 2::bigint as x", "table"), "run", [2]),
        ("table", ("select 2 as x", "view"), "run", [2]),
        ("view", ("select 2 as x", "view"), "run", [2]),
        ("view", ("select 2 as x", "table"), "run", [2]),
        ("incremental", ("select 2::bigint as x", "incremental"), "run", [1, 2]),
        ("table", ("-- start over\ntruncate s.a; insert into s.a values (2)", "custom"), "run", [2]),
        ("table", None, "truncate", []),
    ],
    ids=["rebuild", "retype", "to_view", "view", "to_table", "widen", "script", "truncate"],
)
def test_readers_get_through_while_a_change_waits(pg, before, after, command, rows):
    build_a_and_its_view(pg, before)
    if after:
        pg.model("s.a", *after)
    wait_behind_a_reader(pg, ("run", "--ephemeral") if command == "run" else (command, "s.a", "--yes"), "s.a, s.v")
    assert pg.column("s.v") == rows


def test_readers_get_through_while_an_index_or_a_table_is_dropped(pg):
    pg.model("s.a", "select 1 as x", "incremental", indexes=[{"name": "i", "fields": ["x"]}])
    pg.run()
    pg.model("s.a", "select 1 as x where false", "incremental")
    wait_behind_a_reader(pg, ("run", "--ephemeral"), "s.a")
    assert pg.indexes() == set()
    wait_behind_a_reader(pg, ("drop", "s.a", "--yes"), "s.a")
    assert pg.tables("s") == {}


def wait_behind_a_reader(pg, command, readable):
    with pg.connect() as holder, pg.connect() as reader:
        holder.execute("set application_name = 'dashboard'; begin; select * from s.a")
        with pg.process(*command) as process:
            line = read_until(process, "Waiting for a lock")
            assert f"process {holder.info.backend_pid} (user teal, application dashboard" in line
            # Only while our request is in the queue could a reader be stuck behind it.
            wait_until(lambda: pg.sql("select 1 from pg_locks where not granted"))
            reader.execute("set lock_timeout = '10s'")
            assert set(reader.execute(f"select * from {readable}").fetchone()) == {1}
            holder.execute("commit")
            assert process.wait(60) == 0, process.stdout.read()


def test_the_users_lock_timeout_ends_the_wait(pg):
    pg.connections["default"]["config"]["init_sql"] = ["set lock_timeout = '1s'"]
    build_a_and_its_view(pg)
    pg.model("s.a", "select 2 as x")
    with pg.connect() as holder:
        holder.execute("begin; select * from s.a")
        assert f"to change s.a, held by process {holder.info.backend_pid}" in pg.run(status=1)
    assert pg.column("s.a") == [1]
    pg.model("s.a", "truncate s.a; insert into s.a select length(current_setting('lock_timeout'))", "custom")
    pg.run()
    assert pg.column("s.a") == [len("1s")]


def test_a_view_on_a_copy_locks_in_the_order_that_its_readers_do(workspace_on):
    ws = workspace_on("postgres", "duckdb")
    ws.model("s.a", "select 1 as x", connection="other")
    ws.model("s.v", f"select x from {ref('s.a')}", "view")
    ws.run()
    ws.model("s.a", "select 2 as x", connection="other")
    with ws.connect() as reader:
        # Holds the view and not yet the copy below it, as a reader does for a moment.
        reader.execute("set lock_timeout = '10s'; begin; comment on view s.v is 'held'")
        with ws.process("run", "--ephemeral") as process:
            read_until(process, "Waiting for a lock")
            assert reader.execute("select x from s.v").fetchall() == [(1,)]
            reader.execute("rollback")
            assert process.wait(60) == 0, process.stdout.read()
    assert ws.column("s.v") == [2]


def test_a_lock_below_a_view_that_no_model_reads_stops_nothing(pg):
    pg.connections["default"]["config"]["init_sql"] = ["set lock_timeout = '1s'"]
    pg.sql("create table theirs (x int); create view on_theirs as select x from theirs")
    with pg.connect() as holder:
        holder.execute("begin; lock table theirs")
        build_a_and_its_view(pg)
        assert pg.statuses("--changed") == {"s.a": "unchanged", "s.v": "unchanged"}


def test_a_deadlock_is_still_found(pg):
    pg.sql("create table one (x int); create table two (x int)")
    pg.model("s.a", "truncate one; truncate two", "custom")
    with pg.connect() as holder:
        holder.execute("begin; select * from two")
        with pg.process("run", "--ephemeral") as process:
            read_until(process, "Waiting for a lock")
            holder.execute("set lock_timeout = '30s'")
            try:
                holder.execute("select * from one")
            except psycopg.errors.DeadlockDetected:
                # The server may end either side. It ended ours, so the run goes on.
                holder.execute("rollback")
                assert process.wait(60) == 0
            else:
                assert "deadlock detected" in process.stdout.read()


@pytest.mark.parametrize("published_from_the_start", [True, False])
def test_a_publication_of_all_tables(pg, monkeypatch, published_from_the_start):
    pg.profile["partitions"] = DAYS
    query = "select 1 as id, {{ ENV('N') }} as n"
    for strategy in ("merge", "scd2"):
        pg.model(f"s.{strategy}_rows", query, "incremental", strategy=strategy, primary_key_fields=["id"])
    pg.model("s.days", f"{query}, date '2024-01-01' as day", "incremental", partition_by="day")
    pg.model("s.log", query, "incremental", is_data_framed=True)
    pg.model("s.taker", f"select * from {ref('s.log')}", "incremental", persist_inputs=True)
    for n in (1, 2, 3):
        if n == (1 if published_from_the_start else 2):
            as_admin(pg, "create publication everything for all tables")
        monkeypatch.setenv("N", str(n))
        assert "keeps the batches" not in pg.run("--partition", "2024-01-01")
    assert pg.sql("select n from s.merge_rows union all select n from s.days") == [(3,), (3,)]
    assert pg.sql("select n, valid_to is null from s.scd2_rows order by n") == [(1, False), (2, False), (3, True)]
    assert pg.rows("s.taker") == [(1, 1), (1, 2), (1, 3)]
    (log,) = set(pg.tables("_teal")) - {"models"}
    assert pg.rows(f'_teal."{log}"') == []


def test_only_published_tables_without_a_replica_identity_get_one(pg):
    pg.sql("""
        create schema s;
        create table s.keyed (id int primary key, n int);
        create table s.private (id int, n int);
        create table s.parted (id int, n int) partition by list (id);
        create table s.part partition of s.parted default;
        create publication some_tables for table s.keyed, s.parted with (publish_via_partition_root)""")
    pg.sql("create schema t; create table t.listed (id int, n int)")
    as_admin(pg, "create publication one_schema for tables in schema t")
    for name in ("s.keyed", "s.private", "s.parted", "t.listed"):
        pg.sql(f"insert into {name} values (1, 1)")
        pg.model(name, "select 1 as id, 2 as n", "incremental", strategy="merge", primary_key_fields=["id"])
    pg.run()
    assert pg.rows("s.keyed, s.private, s.parted, t.listed") == [(1, 2) * 4]
    assert pg.sql("select relname from pg_class where relreplident = 'f' order by 1") == [("listed",), ("part",)]


def test_a_row_policy_is_never_lost(pg):
    pg.model("s.a", "select 'north' as tenant, 1 as x")
    pg.run()
    pg.sql("alter table s.a enable row level security; create policy own_rows on s.a using (tenant = current_user)")
    for edit in [("select 'north' as tenant", "view"), ("select 1 as x",), ("select 1 as tenant, 1 as x",)]:
        pg.model("s.a", *edit)
        assert "own_rows" in pg.run(status=1)
    assert "own_rows" in pg.cli("drop", "s.a", "--yes", status=1)
    pg.model("s.a", "select 2 as x, 'south' as tenant")
    pg.run()
    assert (pg.rows("s.a"), pg.sql("select policyname from pg_policies")) == ([("south", 2)], [("own_rows",)])

    pg.sql("drop policy own_rows on s.a")
    pg.model("s.a", "select 3 as x", "view")
    assert "has row level security" in pg.run(status=1)
    pg.sql("alter table s.a disable row level security")
    pg.run()
    assert pg.tables("s") == {"a": "VIEW"}


def test_a_history_that_a_policy_hides_is_not_taken_for_empty(pg):
    pg.model("s.a", "select {% if IsIncremental() %} 2 {% else %} 1 {% endif %} as x", "incremental")
    pg.run()
    pg.run()
    pg.sql("alter table s.a enable row level security, force row level security")
    assert "shows this role no row of s.a" in pg.run(status=1)
    pg.sql("create policy everything on s.a using (true)")
    pg.run()
    assert pg.column("s.a") == [1, 2, 2]


def test_a_minimal_role_is_told_each_privilege_that_it_lacks(workspace_on):
    pg = workspace_on("postgres", "duckdb")
    database = pg.connections["default"]["config"]["database"]
    as_admin(
        pg,
        f"""alter database {database} owner to postgres; revoke all on database {database} from public;
        create schema raw; create table raw.orders as select 1 as id; create table raw.log (id int);
        create function raw.one() returns int language sql as 'select 1'; revoke all on function raw.one from public""",
    )
    pg.model("s.a", "select id, raw.one() as n from raw.orders", primary_key_fields=["id"])
    pg.model("s.v", f"select * from {ref('s.a')}", "view")
    pg.model("s.merged", f"select * from {ref('s.v')}", "incremental", strategy="merge", primary_key_fields=["id"])
    pg.model("s.away", f"select * from {ref('s.merged')}", connection="other")
    pg.model("s.back", f"select * from {ref('s.away')}", "incremental")
    pg.model("s.push", f"insert into raw.log select id from {ref('s.back')}", "custom")
    for message, remedy in [
        ("CONNECT privilege", f"grant connect on database {database} to teal"),
        (f"teal needs CREATE on database {database}", "create schema _teal; create schema s"),
        ("teal needs USAGE, CREATE on schema _teal", "grant usage, create on schema _teal to teal"),
        ("teal needs USAGE on schema raw", "grant usage on schema raw, s to teal"),
        ("teal needs SELECT on table raw.orders", "grant select on raw.orders to teal"),
        ("teal needs EXECUTE on function one", "grant execute on function raw.one to teal"),
        ("teal needs CREATE on schema s", "grant create on schema s to teal"),
        (f"teal needs TEMPORARY on database {database}", f"grant temporary on database {database} to teal"),
        ("teal needs INSERT on table raw.log", "grant insert on raw.log to teal; alter table s.a owner to postgres"),
        ("teal needs TRUNCATE on table s.a", "grant all on s.a to teal"),
        ("teal must own the index a_pkey", "alter table s.a owner to teal"),
    ]:
        assert message in " ".join(pg.run(status=1).split())
        as_admin(pg, remedy)
    pg.run()
    pg.run("--full-refresh", "--select", "*")
    assert pg.rows("s.back") == [(1, 1)]
