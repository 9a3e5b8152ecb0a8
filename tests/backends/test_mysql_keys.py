"""Keys on MySQL: exact, found by index, and there when the server demands one."""

import pytest
from workspace import ref

LONG = "x" * 2000
KEYS = ["aB3x", "Ab3X", "a", "a ", "é", "e", f"{LONG}1", f"{LONG}2"]
KEYED = {"primary_key_fields": ["k"]}
MERGED = {"strategy": "merge", **KEYED}


def deliver(workspace, keys, version, kind="text"):
    rows = ", ".join(f"('{key}')" for key in keys)
    workspace.model("s.a", f"select cast(k as {kind}) as k, {version} as v from (values {rows}) as given(k)")
    workspace.run()


@pytest.mark.parametrize("strategy", ["merge", "scd2"])
@pytest.mark.parametrize("kind", ["text", "varchar(9)"])
def test_keys_from_another_database_stay_apart(workspace_on, mysql, strategy, kind):
    workspace = workspace_on("postgres", "mysql")
    keys = KEYS[:6] if kind == "varchar(9)" else KEYS
    workspace.model("t.b", f"select * from {ref('s.a')}", "incremental", connection="other", strategy=strategy, **KEYED)
    deliver(workspace, keys[::2], 1, kind)
    deliver(workspace, keys[1::2], 2, kind)
    assert sorted(mysql.sql("select k, v from t.b")) == sorted((key, 1 + at % 2) for at, key in enumerate(keys))
    deliver(workspace, keys, 2, kind)
    current = "select k, v from t.b" + " where valid_to is null" * (strategy == "scd2")
    assert sorted(mysql.sql(current)) == sorted((key, 2) for key in keys)
    assert len(mysql.sql("select * from t.b")) == len(keys) * (1.5 if strategy == "scd2" else 1)
    assert len(mysql.sql("select * from t.b")[0]) == (4 if strategy == "scd2" else 2)
    if strategy == "scd2":
        deliver(workspace, keys[::2], 2, kind)
        assert sorted(mysql.sql(current)) == sorted((key, 2) for key in keys[::2])


def test_a_stored_table_with_a_loose_key_gets_an_exact_one(workspace_on, mysql):
    workspace = workspace_on("postgres", "mysql")
    workspace.model("t.b", f"select * from {ref('s.a')}", "incremental", connection="other", **MERGED)
    mysql.sql(
        "create database t",
        "create table t.b (k varchar(255), v int, unique index b_pkey (k))",
        "insert into t.b values ('aB3x', 1), ('a', 1)",
        "create trigger t.theirs before insert on t.b for each row set new.v = new.v",
    )
    deliver(workspace, ["Ab3X", "a "], 2, "varchar(9)")
    assert sorted(mysql.sql("select * from t.b")) == [("Ab3X", 2), ("a", 1), ("a ", 2), ("aB3x", 1)]
    with pytest.raises(Exception, match="Duplicate entry"):
        mysql.sql("insert into t.b values ('a', 3)")


def test_a_key_of_mysqls_own_goes_by_its_collation(workspace_on, mysql):
    workspace = workspace_on("mysql")
    mysql.sql("create table app.given (k text collate utf8mb4_general_ci, v int)")
    workspace.model("s.a", "select * from given", "incremental", **MERGED)
    for rows in (f"('abc', 1), ('{LONG}a', 1), ('{LONG}b', 1)", f"('ABC', 2), ('{LONG}A', 2)"):
        mysql.sql("delete from app.given", f"insert into app.given values {rows}")
        workspace.run()
    assert sorted(mysql.sql("select * from s.a")) == [("ABC", 2), (f"{LONG}A", 2), (f"{LONG}b", 1)]


@pytest.mark.parametrize("strategy", ["merge", "scd2"])
@pytest.mark.parametrize("key", ["i", "repeat('x', 300) || i"])
def test_rows_read_grow_with_the_rows(workspace_on, mysql, strategy, key):
    def rows_read():
        return sum(int(count) for _, count in mysql.sql("show global status like 'Handler_read%'"))

    workspace, rows = workspace_on("duckdb", "mysql"), 2000
    workspace.model("s.a", f"select {key} as k, i as v from range({rows}) as numbers(i)")
    workspace.model("t.b", f"select * from {ref('s.a')}", "incremental", connection="other", strategy=strategy, **KEYED)
    workspace.run()
    before = rows_read()
    workspace.run()
    assert rows < rows_read() - before < 30 * rows
    assert mysql.sql("select count(*) from t.b") == [(rows,)]


@pytest.fixture(params=[0, -1])
def demand_keys(request, mysql):
    """MySQL has sql_generate_invisible_primary_key and sql_require_primary_key; MariaDB, innodb_force_primary_key."""
    setting, _ = mysql.sql("show variables like '%primary_key'")[request.param]
    yield lambda: mysql.sql(f"set global {setting} = on")
    mysql.sql(f"set global {setting} = off")


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_server_that_demands_primary_keys(workspace_on, mysql, demand_keys, from_the_start):
    workspace = workspace_on("duckdb", "mysql")
    profiles = {"plain": {}, "merged": MERGED, "history": {"strategy": "scd2", **KEYED}}
    for version, more in ((1, ""), (2, ", 0 as extra")):
        if from_the_start or version == 2:
            demand_keys()
        sql = f"select *{more} from {ref('s.a')}"
        workspace.model("t.whole", sql, connection="other")
        workspace.model("t.shown", sql, "view", connection="other")
        for name, profile in profiles.items():
            workspace.model(f"t.{name}", sql, "incremental", connection="other", **profile)
        workspace.model("u.back", f"select * from {ref('t.plain')}")
        deliver(workspace, ["a"], version)
    assert workspace.texts("select * from u.back") == ["a|1|NULL", "a|2|0"]
    assert [mysql.sql(f"select * from t.{name}") for name in ("whole", "shown", "merged")] == [[("a", 2, 0)]] * 3
    assert mysql.sql("select v, valid_to is null from t.history order by v") == [(1, 0), (2, 1)]
