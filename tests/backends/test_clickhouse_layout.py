"""`order_by` and `engine`."""

import re

import pytest

from teal_dagster.project.resolver import Relation


@pytest.fixture
def project(workspace_on):
    return workspace_on("clickhouse")


def build(project, rows, *arguments, status=0, kind="incremental", types="id Int32, v Int32", **profile):
    project.model("s.a", f"select * from values('{types}', {rows})", kind, **profile)
    return project.run(*arguments, status=status)


def stored(project, schema="s"):
    with project.session() as session:
        (layout,) = session.rows(f"select engine || ' ' || sorting_key from system.tables where database = '{schema}'")
        return re.sub("[()]", "", layout[0]).strip(), session.rows(f"select * from {schema}.a order by all")


def test_a_stored_incremental_keeps_its_rows_through_each_change(project):
    build(project, "(1, 1)", order_by="v")
    merge = {"strategy": "merge", "primary_key_fields": ["id"]}
    build(project, "(2, 2)", order_by=["ID", "v % 2"], **merge)
    assert stored(project) == ("MergeTree id, v % 2", [(1, 1), (2, 2)])
    wider = "id Int64, v Int32"
    build(project, "(2, 3), (5000000000, 3)", types=wider, order_by=["ID", "v % 2"], **merge)
    rows = [(1, 1), (2, 3), (5000000000, 3)]
    output = build(project, "(7, 7)", types=wider, order_by="v", engine="ReplacingMergeTree", status=1)
    assert "a.sql:1: With this 'engine' and 'order_by' the 3 stored rows would become 2" in output
    assert stored(project) == ("MergeTree id, v % 2", rows)
    build(project, "(7, 7, 7)", "--env", "dev", types=f"{wider}, w Int8", order_by="w")
    assert stored(project, "s__dev") == ("MergeTree w", [(1, 1, None), (2, 3, None), (7, 7, 7), (*rows[2], None)])
    build(project, "(0, 0)", types=wider)
    assert stored(project) == ("MergeTree", [(0, 0), *rows])


@pytest.mark.parametrize(
    ("engine", "value"), [("ReplacingMergeTree", 2), ("ReplacingMergeTree(v)", 5), ("SummingMergeTree((v))", 7)]
)
def test_rows_are_folded_before_they_are_tested(project, engine, value):
    profile = {"engine": engine, "order_by": "id", "primary_key_fields": ["id"]}
    build(project, "(1, 5), (2, 1)", **profile)
    assert "1 row" in build(project, "(1, 2)", **profile)
    assert stored(project) == (f"{engine.partition('(')[0]} id", [(1, value), (2, 1)])


def test_a_table_and_its_mistakes(project):
    summed = {"kind": "table", "engine": "SummingMergeTree", "order_by": "id"}
    assert "1 row" in build(project, "(1, 5), (1, 1)", **summed)
    output = build(project, "(1, 1)", kind="table", order_by="idd", status=1)
    assert "a.sql:1: 'order_by' names the column 'idd'" in output
    output = build(project, "(1, 1)", kind="table", order_by="id + rand()", status=1)
    assert "a.sql:1: Cannot create a table with this 'order_by'" in output
    assert stored(project) == ("SummingMergeTree id", [(1, 6)])


@pytest.mark.parametrize(
    ("backend", "profile", "expected"),
    [
        ("duckdb", {"order_by": "id"}, "'order_by' is for ClickHouse"),
        ("clickhouse", {"kind": "view", "engine": "MergeTree"}, "'engine' needs a table"),
        ("clickhouse", {"engine": "Memory"}, "not 'Memory'"),
        ("clickhouse", {"engine": "MergeTree TTL v"}, "not 'MergeTree TTL v'"),
        ("clickhouse", {"engine": "ReplacingMergeTree"}, "needs that key"),
        ("clickhouse", {"engine": "SummingMergeTree", "order_by": "id", "partition_by": "v"}, "must list 'v'"),
        (
            "clickhouse",
            {"engine": "ReplacingMergeTree", "order_by": "v", "strategy": "merge", "primary_key_fields": "id"},
            "must list 'id'",
        ),
    ],
)
def test_refused_as_the_project_loads(workspace_on, backend, profile, expected):
    project = workspace_on(backend)
    project.profile["partitions"] = {"every": "day", "start": "2024-01-01"}
    (line,) = build(project, "(1, 1)", status=2, **profile).splitlines()
    assert "a.sql:1: " in line
    assert expected in line


def test_windows_and_merges_on_a_sort_key_with_nulls(project):
    project.profile["partitions"] = {"every": "day", "start": "2024-01-01", "timezone": "Europe/Berlin"}
    rows = "select number as id, nullIf(id % 3, 0) as g, {{ TaskID }} as task, toDate('2024-01-01') + id % 2 as day"
    windowed = {"partition_by": "day", "order_by": ["g", "toStartOfMonth(day)", "day", "id"]}
    project.model("s.a", f"{rows} from numbers(40000)", "incremental", engine="ReplacingMergeTree", **windowed)
    merged = {"strategy": "merge", "primary_key_fields": ["id"], "order_by": ["id", "g"]}
    project.model("s.b", f"{rows} from numbers(intDiv(40000, {{{{ TaskID }}}}))", "incremental", **merged)
    project.run("--task-name", "1", "--partition", "2024-01-01..2024-01-02")
    project.run("--task-name", "2", "--partition", "2024-01-02")
    with project.session() as session:
        for table in ("a", "b"):
            assert session.rows(f"select task, count() from s.{table} group by 1 order by 1") == [
                (1, 20000),
                (2, 20000),
            ]
            assert session.fact(Relation("s", table), "comment").startswith("teal layout")
