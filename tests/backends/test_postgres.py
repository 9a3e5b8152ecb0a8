"""What is particular to PostgreSQL."""

import signal
import threading
from contextlib import ExitStack

import pytest
from cluster import PASSWORD, free_port
from workspace import ENDLESS, ref, wait_until

from teal_dagster.backends.postgres import Postgres

OUR_SESSIONS = "from pg_stat_activity where application_name = 'teal-dagster' and datname = current_database()"


def config(workspace, at="default"):
    return workspace.connections[at]["config"]


def readable(workspace):
    query = "select table_name from information_schema.table_privileges where grantee = 'readers'"
    return {name for (name,) in workspace.sql(query)}


def test_every_key_has_an_env_twin(pg, monkeypatch):
    real = config(pg)
    for key, value in {**real, "pool_max_conns": 2, "db_sslnmode": "disable"}.items():
        monkeypatch.setenv(f"X_{key}", str(value))
    twins = {f"{key}_env": f"X_{key}" for key in [*real, "pool_max_conns", "db_sslnmode"]}
    pg.connections["default"]["config"] = {**twins, "user": "overruled", "init_sql": ["set work_mem = '7MB'"]}
    pg.model("s.a", "select current_setting('work_mem') as mem, ssl from pg_stat_ssl where pid = pg_backend_pid()")
    pg.run()
    pg.connections["default"]["config"] = real
    assert pg.rows("s.a") == [("7MB", False)]


def test_tls_with_a_client_certificate(pg, postgres):
    client = postgres.authority.issue_cert("client", common_name="certified")
    pg.write("certs/root.pem", postgres.authority.cert_pem.bytes())
    pg.write("certs/me.pem", client.cert_chain_pems[0].bytes())
    pg.write("certs/me.key", client.private_key_pem.bytes()).chmod(0o600)
    files = {"db_root_cert": "certs/root.pem", "db_cert": "certs/me.pem", "db_key": "certs/me.key"}
    config(pg).update(files, user="certified", db_sslmode="verify-full")
    pg.model("s.a", "select 1 as x")
    assert 'does not match host name "127.0.0.1"' in pg.run(status=1)
    config(pg).update(host="localhost")
    pg.save()
    assert pg.statuses() == {"s.a": "ok"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": "wrong-4711"}, "password authentication failed"),
        ({"port": free_port()}, "Connection refused"),
        ({"user": "", "user_env": "NOT_SET"}, "the variable NOT_SET is not set"),
    ],
    ids=["password", "down", "variable"],
)
def test_a_connection_that_fails_gives_one_line(pg, change, cause):
    config(pg).update(change)
    pg.model("s.a", "select 1 as x")
    output = pg.run("--log-level", "debug", status=1)
    assert any("Cannot open the connection 'default'" in line and cause in line for line in output.splitlines())
    assert not any(text in output for text in (PASSWORD, "-4711", "Traceback"))


@pytest.mark.parametrize(("size", "expected"), [(8, 8), (2, 2)])
def test_independent_models_overlap_up_to_the_pools_size(pg, size, expected):
    config(pg)["pool_max_conns"] = size
    # The first to come wait for the pool to fill. A sequence counts them, since no transaction hides it.
    pg.sql("create sequence arrivals")
    pg.sql(f"""create function meet() returns void language plpgsql as $$ begin
        perform nextval('arrivals');
        for attempt in 1..1200 loop
            perform pg_sleep(0.05);
            exit when (select last_value from arrivals) >= {size};
        end loop;
    end $$""")
    for number in range(8):
        pg.model(f"s.m{number}", "select statement_timestamp() as began, clock_timestamp() as ended from meet()")
    pg.run("--threads", "8")
    spans = [pg.rows(f"s.m{number}")[0] for number in range(8)]
    assert max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans) == expected


def test_pools_of_one_do_not_deadlock(workspace_on):
    workspace = workspace_on("postgres", "postgres")
    for mine, theirs in [("default", "other"), ("other", "default")]:
        config(workspace, mine)["pool_max_conns"] = 1
        workspace.model(f"{mine}_s.a", "select 1 as x", "incremental", connection=mine, is_data_framed=True)
        both = f"select * from {ref(f'{mine}_s.a')} union all select * from {ref(f'{theirs}_s.a')}"
        for number in range(3):
            workspace.model(f"{mine}_s.b{number}", both, connection=mine, persist_inputs=True)
        code = f"with ctx.connection('{theirs}'):\n    return ctx.input['{mine}_s.a']"
        workspace.python(f"{mine}_s.py", code, f"{mine}_s.a")
    workspace.run("--threads", "8")
    assert workspace.column("other_s.b2", "other") == [1, 1]


def test_processes_create_the_same_schemas_at_once(pg):
    for number in range(6):
        pg.model(f"s{number % 2}.m{number}", "select 1 as x")
    with ExitStack() as stack:
        runs = [stack.enter_context(pg.process("run", "--ephemeral")) for _ in range(3)]
        assert [run.wait(120) for run in runs] == [0, 0, 0]


def test_a_rebuild_keeps_grants_indexes_and_views(pg):
    pg.model("s.a", "select 1 as x, 2 as y")
    pg.model("s.v", f"select x from {ref('s.a')}", "view")
    pg.model("s.w", f"select * from {ref('s.v')}", "view")
    pg.run()
    pg.sql("create view theirs as select y from s.a; create index their_index on s.a (y)")
    pg.sql("grant select on s.a, s.v, s.w to readers; alter view s.w set (security_barrier)")
    pg.model("s.a", "select 5 as z, cast(3 as bigint) as renamed, 4 as y")
    pg.model("s.v", f"select renamed as x from {ref('s.a')}", "view")
    pg.run("--select", "s.a")
    assert pg.rows("s.w, theirs") == [(3, 4)]
    pg.run()
    assert (readable(pg), pg.indexes()) == ({"a", "v", "w"}, {"their_index"})
    assert pg.sql("select reloptions from pg_class where relname = 'w'") == [(["security_barrier=true"],)]

    pg.model("s.a", "select 6 as renamed")
    assert "would break public.theirs, which this project does not own" in pg.run(status=1)
    assert pg.rows("s.w, theirs") == [(3, 4)]


def test_a_change_of_kind_and_a_wider_column_keep_what_rests_on_the_model(pg):
    pg.model("s.v", f"select x from {ref('s.a')}", "view")
    for kind, value in [("table", 1), ("view", 2), ("incremental", 3), ("incremental", 5000000000)]:
        pg.model("s.a", f"select {value} as x", kind)
        pg.run()
        if value == 1:
            pg.sql("grant select on s.a, s.v to readers")
    assert (pg.column("s.v"), readable(pg)) == ([3, 5000000000], {"a", "v"})


def test_two_parents_of_one_view_change_at_once(pg):
    pg.model("s.v", f"select * from {ref('s.a')}, {ref('s.b')}", "view")
    for kind in ("int", "bigint", "text"):
        for name in "ab":
            pg.model(f"s.{name}", f"select cast(1 as {kind}) as {name} from pg_sleep(0.1)")
        pg.run()
    assert pg.rows("s.v") == [("1", "1")]


def test_a_killed_run_frees_its_query_and_locks(pg):
    pg.model("s.a", ENDLESS)
    with pg.process("run", "--ephemeral") as process:
        wait_until(
            lambda: pg.sql(f"select 1 {OUR_SESSIONS} and state = 'active' and query like 'CREATE TABLE%900000%'")
        )
        process.kill()
    wait_until(lambda: not pg.sql(f"select 1 {OUR_SESSIONS}"))


def test_a_signal_on_the_main_thread_cancels_the_query(pg):
    def interrupt(*_):
        raise KeyboardInterrupt

    def signal_in_mid_query():
        wait_until(lambda: pg.sql(f"select 1 {OUR_SESSIONS} and wait_event = 'PgSleep'"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)

    pg.model("s.a", "select 1 as x from pg_sleep(3600)")
    before, sender = signal.signal(signal.SIGALRM, interrupt), threading.Thread(target=signal_in_mid_query)
    sender.start()
    try:
        assert not pg.materialize().success
    finally:
        sender.join()
        signal.signal(signal.SIGALRM, before)
    assert not pg.sql(f"select 1 {OUR_SESSIONS} and state = 'active'")


def test_scripts_with_function_bodies(pg):
    script = """
        create function s.one() returns int language sql begin atomic select 0; select case when true then 1 end; end;
        do $$ begin create table s.log as select s.one() as x; end $$;
        savepoint here; delete from s.log; rollback to here;
    """
    pg.model("s.log", script, "custom")
    pg.run()
    assert pg.column("s.log") == [1]


def test_every_reserved_word_is_quoted(pg):
    assert {
        word for (word,) in pg.sql("select word from pg_get_keywords() where catcode in ('R', 'T')")
    } <= Postgres.reserved_words


def test_long_column_names_are_copied_in(workspace_on):
    workspace = workspace_on("duckdb", "postgres")
    question, stem = "Wie zufrieden waren Sie mit der Größe und der Qualität der Lieferung?", "ä" * 32
    workspace.model("s.a", f'select 1 as "{question}", 2 as "{stem} one", 3 as "{stem} two", 4 as {stem}_three')
    workspace.model("s.whole", f"select * from {ref('s.a')}", "incremental", connection="other")
    workspace.model("s.named", f'select "{question}" from {ref("s.a")}', connection="other")
    workspace.run()
    workspace.run()
    assert (workspace.rows("s.whole", "other"), workspace.column("s.named", "other")) == ([(1, 2, 3, 4)] * 2, [1])
    # The server would cut this name to that of any of the three.
    workspace.model("s.named", f'select "{stem} two" from {ref("s.a")}', connection="other")
    assert "does not exist" in workspace.run(status=1)


def test_long_index_names_stay_apart(pg):
    table = "t" * 63
    indexes = [{"name": name, "fields": [name]} for name in "xy"]
    pg.model(f"s.{table}", "select 1 as x, 2 as y", "incremental", indexes=indexes)
    pg.run()
    names = pg.indexes()
    pg.run()
    assert (len(names), pg.indexes()) == (2, names)
    pg.model(f"s.{table}", "select 1 as x, 2 as y", "incremental", indexes=indexes[1:])
    pg.run()
    assert pg.sql("select right(indexdef, 3) from pg_indexes where schemaname = 's'") == [("(y)",)]


def test_an_index_under_the_servers_cut_of_its_name_is_kept(pg):
    name = "i" * 70
    pg.sql(f"create schema s; create table s.a as select 1 as x; create index a_{name}_idx on s.a (x)")
    pg.model("s.a", "select 1 as x", "incremental", indexes=[{"name": name, "fields": ["x"]}])
    pg.run()
    assert pg.indexes() == {f"a_{name}"[:63]}
    pg.model("s.a", "select 1 as x", "incremental", indexes=[{"name": name + end, "fields": ["x"]} for end in "12"])
    pg.run()
    assert len(pg.indexes()) == 2


HISTORY_BY_HAND = """
begin;
create temporary table incoming as select * from {{ Ref("staging.prices") }};
create temporary table changed as
  select i.* from incoming i left join {{ this() }} h on h.sku = i.sku and h.until_task is null
  where h.price is distinct from i.price;  -- new; or different
update {{ this() }} set until_task = '{{ TaskID }}' where until_task is null and sku in (select sku from changed);
update {{ this() }} set until_task = '{{ TaskID }}' where until_task is null and sku not in (select sku from incoming);
insert into {{ this() }} ({{ ModelFields() }}) select sku, price, '{{ TaskID }}', null from changed;
delete from {{ this() }} where since_task = until_task;
drop table changed;
drop table incoming;
commit;
"""


def test_scripts_on_a_database_as_teal_left_it(ws):
    ws.sql("""
        create schema staging; create schema dds; create schema app;
        create table staging.prices as select 1 as sku, 10 as price;
        create unique index prices_pkey on staging.prices (sku);
        create table dds.history (sku int, price int, since_task text, until_task text);
        insert into dds.history values (1, 10, 'teal', null), (2, 20, 'teal', null), (3, 30, 'teal', null);
        create table app.products as select 1 as sku, 10 as price;
    """)
    ws.model(
        "staging.prices", "select * from (values (1, 11), (2, 20), (4, 40)) t(sku, price)", primary_key_fields=["sku"]
    )
    ws.model("dds.history", HISTORY_BY_HAND, "custom")
    push = f"update app.products p set price = h.price from {ref('dds.history')} h"
    push += " where h.sku = p.sku and until_task is null"
    ws.model("dds.push", push, "custom")
    ws.run("--task-name", "one")
    ws.run("--task-name", "two")
    assert ws.rows("dds.history") == [
        (1, 10, "teal", "one"),
        (1, 11, "one", None),
        (2, 20, "teal", None),
        (3, 30, "teal", "one"),
        (4, 40, "one", None),
    ]
    assert (ws.rows("app.products"), set(ws.tables("dds"))) == ([(1, 11)], {"history"})
