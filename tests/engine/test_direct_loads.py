"""Copying only the columns that a query uses, and loading rows straight into a model's table."""

import pytest
from workspace import ref

from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.transfer.column_use import ColumnUse

COLUMNS = [Column(name, SqlType(Family.TEXT)) for name in ("id", "Amount", "note", "user")]
ALL = "id Amount note user"


@pytest.mark.parametrize(
    ("dialect", "sql", "needed", "selected"),
    [
        ("postgres", "select * from tmp", ALL, ALL),
        ("postgres", "select t.note as n, amount from tmp as t -- last", "Amount note", "note Amount"),
        ("postgres", "select id, id as again from tmp", "id", None),
        ("postgres", "select user from tmp", "user", None),
        ("postgres", "select distinct id from tmp", "id", None),
        ("postgres", "select count(*) from tmp where note = ''", "note", None),
        ("postgres", "select count(*) from tmp", "id", None),
        ("postgres", "select amout from tmp", "Amount", None),
        ("postgres", "with a as (select note from tmp join b using (id)) select * from a", "id note", None),
        ("postgres", "select id from tmp tablesample system (1)", ALL, None),
        ("postgres", "select t from tmp t", ALL, None),
        ("postgres", "select t.to_json from tmp t", ALL, None),
        ("postgres", "select (select count(t.*)) from tmp t", ALL, None),
        ("postgres", "select id from tmp natural join b", ALL, None),
        ("postgres", "select note from tmp as t(note)", ALL, None),
        ("postgres", "select id from (b join tmp on true) as j(id)", ALL, None),
        ("postgres", "select id, my_function() from tmp", ALL, None),
        ("duckdb", "select * exclude (id) from tmp", ALL, None),
        ("duckdb", "select id from (from tmp union from tmp)", ALL, None),
        ("duckdb", "select #2 from tmp", ALL, None),
        ("duckdb", "select columns('n.*') from tmp", ALL, None),
        ("duckdb", "select id from tmp pivot (count(*) for note in ('a'))", ALL, None),
        ("duckdb", "select id from tmp, query_table('tmp')", ALL, None),
        ("clickhouse", "select id as note, note as n from tmp", "id note", None),
        ("clickhouse", "select id from b where (id, 1) in tmp", ALL, None),
    ],
)
def test_what_a_query_needs(dialect, sql, needed, selected):
    use = ColumnUse(sql, dialect, "tmp")
    assert " ".join(one.name for one in use.needed(COLUMNS)) == needed
    assert (use.selected(COLUMNS) and " ".join(one.name for one in use.selected(COLUMNS))) == selected


@pytest.mark.parametrize("target", ["duckdb", "postgres", "mysql", "clickhouse"])
def test_a_column_that_no_query_uses_is_never_read(workspace_on, target):
    ws = workspace_on(target, "duckdb")
    rows = "select i::int as Id, 'n' || i as note, error('read')::int as bomb from range(2) t(i)"
    ws.model("s.a", rows, "view", connection="other")
    ws.model("t.picked", f"select note as label, Id from {ref('s.a')}", primary_key_fields=["id"])
    ws.model("t.summed", f"select max(Id) as n from {ref('s.a')}")
    for _ in range(2):
        ws.run()
    assert ws.texts("select * from t.picked") == ["n0|0", "n1|1"]
    assert ws.texts("select * from t.summed") == ["1"]


def test_a_direct_rebuild_keeps_what_others_built_and_is_atomic(workspace_on):
    ws = workspace_on("postgres", "duckdb")

    def source(select_list, kind="table"):
        ws.model("s.a", f"select {select_list} from range(70000) t(i)", kind, connection="other")

    source("i as id, 1 as x, date '2024-01-01' as day")
    ws.model("t.b", f"select * from {ref('s.a')}", primary_key_fields=["id"])
    ws.run()
    ws.sql("create view public.theirs as select id from t.b; create index by_x on t.b (x)")
    ws.sql("grant select on t.b to readers; create table public.log (statement text)")
    ws.sql("""
        create function note() returns trigger language plpgsql
        as 'begin insert into public.log values (current_query()); return null; end';
        create trigger note after insert on t.b execute function note()""")
    indexes, summary = ws.indexes(), "select count(*), min(x), max(id), max(day) from t.b"

    # The stored order stays for the sake of the index, and the last date needs a cast.
    source("2 as x, i as id, if(i = 69999, 'infinity', '2024-01-02')::date as day", "view")
    ws.run()
    assert ws.texts(summary) == ["70000|2|69999|infinity"]
    assert [statement.split()[0] for (statement,) in ws.sql("select * from log")] == ["COPY", "INSERT"]
    assert ws.indexes() == indexes
    assert ws.sql("select count(*), has_table_privilege('readers', 't.b', 'select') from theirs") == [(70000, True)]

    late = "if(i = 69999, '2024-01-01 00:00:00.000000001', '2024-01-01')::timestamp_ns as day"
    source(f"i as id, 3 as x, {late}")
    assert "The column 'day' (TIMESTAMP_NS) cannot be transferred exactly" in ws.run(status=1)
    assert ws.texts(summary) == ["70000|2|69999|infinity"]

    ws.sql("alter table t.b enable row level security, force row level security; create policy p on t.b using (true)")
    source("i as id, 4 as x, date '2024-01-03' as day")
    ws.run()
    assert ws.texts(summary) == ["70000|4|69999|2024-01-03"]


def test_values_stay_in_their_rows_across_the_pieces_of_a_batch(workspace_on):
    ws = workspace_on("postgres", "duckdb")
    values = (
        "i, i % 3 = 0 as b, nullif(i % 7, 0) as n, (i / 4)::decimal(9, 2) as d, i::text as t, [i, -i] as l, [t] as lt"
    )
    ws.model("s.a", f"select {values} from range(17000) r(i)", connection="other")
    ws.model("t.b", f"select * from {ref('s.a')}")
    ws.run()
    assert ws.rows("t.b") == ws.rows("s.a", "other")


def test_a_hook_finds_the_whole_copy(workspace_on):
    ws = workspace_on("duckdb", "duckdb")
    ws.model("s.a", "select 1 as x, 2 as y", connection="other")
    ws.model("t.b", f"select x from {ref('s.a')}", after=["create table t.seen as select * from tmp_s_a"])
    ws.run()
    assert ws.rows("t.seen") == [(1, 2)]
