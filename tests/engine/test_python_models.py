"""Python models. The shared suite has more, for every database."""

import pytest

from teal_dagster.testing.bench import ref


def test_partitions_and_a_pool_of_one(pg):
    pg.connections["default"]["config"]["pool_max_conns"] = 1
    pg.profile["partitions"] = {"every": "day", "start": "2024-01-01"}
    pg.model("s.n", "select {{ TaskID }} as n")
    body = """
        with ctx.connection("default") as connection, connection.cursor() as cursor:
            cursor.execute("select 1")
            n = int(ctx.input["s.n"]["n"][0])
        days = pd.date_range(*ctx.partition, inclusive="left")
        return pd.DataFrame({"day": days.date, "n": n})
    """
    pg.python_model("s.days", body, materialization="incremental", partition_by="day", raw_upstreams=["s.n"])
    pg.run("--task-name", "1", "--partition", "2024-01-01..2024-01-03")
    pg.run("--task-name", "2", "--partition", "2024-01-02")
    assert [n for _, n in pg.rows("s.days")] == [1, 2, 1]


@pytest.mark.parametrize("pair", ["duckdb+postgres", "postgres+duckdb"], indirect=True)
def test_each_batch_arrives_once_also_after_a_failure(pair):
    pair.model("s.log", "select {{ TaskID }} as id", "incremental", is_data_framed=True, connection="other")
    body = """
        rows = ctx.input["s.log"]
        return None if ctx.task_id == "2" else rows
    """
    pair.python_model("t.copy", body, materialization="incremental", raw_upstreams=["s.log"])
    pair.run("--task-name", "1")
    assert "it returned None" in pair.run("--task-name", "2", status=1)
    pair.run("--task-name", "3")
    pair.run("--select", "t.copy")
    assert pair.column("t.copy") == [1, 2, 3]


def test_changed_needs_inputs_and_an_environment_needs_in_env(duck):
    body = """
        if not ctx.is_incremental:
            return pd.DataFrame({"n": [1]})
        with ctx.connection("default") as connection:
            return connection.sql(f"select max(n) + 1 as n from {ctx.this}").to_arrow_table()
    """
    duck.python_model("s.a", body, materialization="incremental")
    duck.run()
    duck.run("--changed")
    duck.write("n.txt", "1")
    duck.python_model("s.a", body, materialization="incremental", inputs=["./n.txt"])
    assert [duck.statuses("--changed")["s.a"] for _ in range(2)] == ["ok", "unchanged"]
    edited = body.replace("+ 1", "+ 10")
    duck.python_model("s.a", edited, materialization="incremental")
    assert "in_env" in duck.run("--env", "dev")
    duck.python_model("s.a", edited, materialization="incremental", in_env=True)
    duck.run("--env", "dev")
    assert (duck.column("s.a"), duck.column("s__dev.a")) == ([1, 2, 3], [1, 2, 3, 13])


def test_nothing_new_and_a_reader_that_fails(duck):
    body = """
        import pyarrow as pa
        def batches():
            yield pa.record_batch({"n": [2]})
            raise ValueError("the API is down")
        if ctx.task_id == "3":
            return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
        return pd.DataFrame([] if ctx.is_incremental else [{"n": 1}])
    """
    duck.python_model("s.a", body, materialization="incremental")
    duck.run("--task-name", "1")
    duck.run("--task-name", "2")
    assert "the API is down" in duck.run("--task-name", "3", status=1)
    assert duck.column("s.a") == [1]


def test_check_sees_below_python(duck):
    body = "import pandas; return pandas.DataFrame({'n': [1]})"
    duck.python_model("s.a", body, columns=[{"name": "n", "type": "integer"}])
    duck.python_model("s.b", body)
    duck.python("s.c", body)
    for name in "abc":
        duck.model(f"t.{name}", f"select nope from {ref(f's.{name}')}")
    output = duck.cli("check", status=2)
    assert [name for name in "abc" if f"t/{name}.sql" in output] == ["a"]
    duck.cli("run", status=1)
    output = duck.cli("check", "--connections", status=2)
    assert all(f"t/{name}.sql" in output for name in "abc")
