"""Raw assets, and users' own Dagster assets beside a project."""

from decimal import Decimal

import dagster as dg
import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from dagster_duckdb import DuckDBResource
from workspace import ref

from teal_dagster import TealError, teal_definitions

EXACT = "select 9007199254740993 as big, cast('0.10' as decimal(20, 2)) as price union all select null, null"
EXACT_ROWS = [(9007199254740993, Decimal("0.10")), (None, None)]


def test_python_between_sql_models_and_a_consumer_alone_later(ws):
    ws.model("s.a", EXACT)
    ws.python("s.extra", "return ctx.input['start']['extra']")
    code = "frame = ctx.input['s.a']\nreturn frame.assign(big=frame['big'] + ctx.input['s.extra'])"
    ws.python("s.more", code, "s.a", "s.extra", tests=["s.two"])
    ws.test("s.two", f"select 1 from {ref('s.more')} having count(*) <> 2")
    ws.model("s.b", f"select * from {ref('s.more')}")
    assert "Tests: 1 ok" in ws.cli("run", "--input-data", '{"extra": 2}')
    ws.sql("drop table s.b")
    ws.cli("run", "--select", "s.b")
    assert ws.rows("s.b") == [(9007199254740995, Decimal("0.10")), (None, None)]


@pytest.mark.parametrize(
    "value",
    [
        "pa.table({'k': ['a'], 'n': [2]})",
        "pa.table({'k': ['a'], 'n': [2]}).to_reader()",
        "pd.DataFrame({'k': ['a', 'a'], 'n': [1, 1]}).groupby('k').sum()",
        "pd.DataFrame({'k': pd.Categorical(['b', 'a']), 'n': [1, 2]}).tail(1)",
    ],
)
def test_kinds_of_frame(ws, value):
    ws.python("s.made", f"import pandas as pd, pyarrow as pa\nreturn {value}")
    ws.model("s.b", f"select * from {ref('s.made')}", "view")
    ws.run()
    assert ws.rows("s.b") == [("a", 2)]
    assert not (ws.root / ".teal").exists()


def test_the_context_and_an_asset_that_writes_its_own_table(ws):
    code = """
        from . import helper
        ctx.log.info("hello from " + profile.stage + "." + profile.name)
        assert ctx.instance_name == ctx.task_id and ctx.task_uuid != ctx.instance_uuid
        with ctx.connection(profile.connection) as connection, connection.cursor() as cursor:
            cursor.execute("create schema if not exists s")
            cursor.execute(f"create table s.own as select '{ctx.task_id}' as task, {helper.SEVEN} as n")
    """
    ws.write("assets/models/s/helper.py", "SEVEN = 7")
    ws.python("s.own", code)
    ws.model("s.b", f"select * from {ref('s.own')}")
    assert "hello from s.own" in ws.run("--task-name", "first")
    assert ws.rows("s.b") == [("first", 7)]


def test_an_exception_shows_its_own_traceback_and_the_rest_goes_on(duck):
    duck.python("s.broken", "return {}['missing']")
    duck.python("s.unwritten", None)
    duck.python("s.mixed", "import pandas\nreturn pandas.DataFrame({'odd': [1, 'a']})")
    duck.model("s.other", "select 1 as x")
    output = duck.run(status=1)
    assert 'broken.py", line 2, in execute' in output
    assert "KeyError: 'missing'" in output
    assert "teal_dagster/" not in output
    assert "Write `def execute(ctx, profile)` in assets/models/s/unwritten.py" in output
    assert "column odd" in output
    assert duck.rows("s.other") == [(1,)]


def test_mistakes_in_raw_assets(duck):
    duck.python("s.a", "return (", "s.nope")
    output = duck.run(status=2)
    assert "s/a.py:2: Invalid Python" in output
    assert "No model is named 's.nope'" in output


def test_a_python_consumer_gets_new_rows_and_again_after_its_own_failure(duck, monkeypatch):
    duck.model("s.a", "select cast('{{ TaskID }}' as int) as batch", "incremental", is_data_framed=True)
    code = "import os\nctx.log.info(f\"got {sorted(ctx.input['s.a']['batch'])}\")\nassert 'FUSE' not in os.environ"
    duck.python("s.reader", code, "s.a")
    assert "got [1]" in duck.run("--task-name", "1")
    monkeypatch.setenv("FUSE", "blown")
    assert "got [2]" in duck.run("--task-name", "2", status=1)
    monkeypatch.delenv("FUSE")
    assert "got [2, 3]" in duck.run("--task-name", "3")
    assert "got []" in duck.run("--select", "s.reader")


def test_executors_stand_in_for_files(duck):
    duck.python("s.made", None)
    duck.model("s.b", f"select * from {ref('s.made')}")
    definitions = teal_definitions(duck.root, executors={"s.made": lambda ctx, profile: pa.table({"x": [4]})})
    assert dg.materialize(definitions.assets, resources=definitions.resources).success
    assert duck.rows("s.b") == [(4,)]
    with pytest.raises(TealError, match=r"Did you mean 's\.made'"):
        teal_definitions(duck.root, executors={"s.mad": print})


def test_a_users_asset_takes_models_and_returns_a_frame(ws):
    ws.model("s.a", EXACT)
    ws.model("s.script", "select 3 as x", "custom", is_data_framed=True)
    ins = {"frame": dg.AssetIn(["s", "a"]), "table": dg.AssetIn(["s", "script"])}

    @dg.asset(key=["mine", "copy"], ins=ins, io_manager_key="teal_io_default")
    def copy(frame: pd.DataFrame, table: pa.Table) -> pd.DataFrame:
        assert table.to_pylist() == [{"x": 3}]
        return frame

    @dg.asset(ins={"rows": dg.AssetIn(["mine", "copy"])})
    def counted(rows: pa.Table):
        return len(rows)

    for _ in range(2):
        assert ws.materialize(copy, counted).output_for_node("counted") == 2
    assert ws.rows("mine.copy") == EXACT_ROWS


def test_users_share_the_duckdb_file(duck):
    duck.model("s.a", "select 1 as x")

    @dg.asset(deps=[["s", "a"]])
    def by_resource(teal_duckdb_default: DuckDBResource):
        assert isinstance(teal_duckdb_default, DuckDBResource)
        with teal_duckdb_default.get_connection() as connection:
            connection.execute("create table mine as select x + 1 as x from s.a")

    @dg.asset(deps=[by_resource])
    def like_dlt():
        with duckdb.connect(duck.root / "store/default_db.duckdb") as connection:
            connection.execute("insert into mine values (3)")

    assert duck.materialize(by_resource, like_dlt).success
    assert duck.column("mine") == [2, 3]


@pytest.mark.parametrize(
    ("values", "fits"),
    [
        ("pd.to_datetime([1700000000 * 10**9], utc=True)", True),
        ("pd.to_timedelta([2000])", True),
        ("pd.Series([0.5], dtype='float16')", True),
        ("pd.to_timedelta([1500])", False),
        ("pd.period_range('2024-01', periods=1, freq='M')", False),
        ("pd.cut([1], [0, 2])", False),
        ("[2**70]", False),
    ],
)
def test_a_pandas_column_arrives_or_is_named(ws, values, fits):
    ws.python("s.made", f"import pandas as pd\nreturn pd.DataFrame({{'odd': {values}}})")
    ws.model("s.b", f"select * from {ref('s.made')}")
    output = ws.run(status=int(not fits))
    assert len(ws.rows("s.b")) == 1 if fits else "column odd" in output or "column 'odd'" in output


def test_a_refreshed_python_consumer_gets_all_rows(ws):
    ws.model("s.a", "select 1 as x", "incremental", is_data_framed=True)
    ws.python("s.reader", "return ctx.input['s.a']", "s.a")
    ws.run()
    ws.run()
    assert "2 rows" in ws.run("--full-refresh", "--select", "s.reader")


def test_python_that_takes_connections_out_of_order_does_not_deadlock(workspace_on):
    workspace = workspace_on("duckdb", "postgres")
    workspace.connections["other"]["config"]["pool_max_conns"] = 1
    workspace.model("s.a", "select 1 as x", connection="other")
    workspace.run()
    code = """
        import time
        with ctx.connection('other'):
            time.sleep(1)
            with ctx.connection('default'):
                pass
    """
    workspace.python("s.nested", code)
    workspace.python("s.pause", "import time\ntime.sleep(0.5)")
    workspace.model("s.script", f"select * from {ref('s.a')}", "custom", raw_upstreams=["s.pause"])
    with workspace.process("run", "--ephemeral", "--exclude", "s.a") as process:
        assert process.wait(60) == 0


@pytest.mark.slow
def test_an_asset_can_finish_while_another_imports_pandas(duck):
    duck.python("s.importing", "import pandas")
    code = """
        import sys, time
        import teal_dagster.engine.result_store
        while "pandas" not in sys.modules:
            time.sleep(0.001)
    """
    duck.python("s.quick", code)
    with duck.process("run", "--ephemeral", "--threads", "2") as process:
        output, _ = process.communicate(timeout=60)
    assert (process.returncode, "2 ok" in output) == (0, True), output
