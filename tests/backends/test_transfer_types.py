"""Values and types survive a transfer exactly, or the model fails and names the column."""

import random
from decimal import Decimal

import pytest
from generated_values import ONLY, SHARED, generated_table
from workspace import ref


@pytest.mark.parametrize("seed", [1, 2])
def test_generated_tables_go_there_and_back(pair, seed):
    kinds, query = generated_table(random.Random(seed), SHARED | ONLY[pair.connections["default"]["type"]])
    pair.sql(f"create table generated_rows as {query}")
    pair.model("s.a", "select * from generated_rows")
    pair.model("t.there", f"select * from {ref('s.a')}", connection="other")
    pair.model("u.back", f"select * from {ref('t.there')}")
    pair.run()

    def both(position, kind):
        # A bare numeric comes back with one scale for all its values.
        shown = "{}" if kind.startswith("numeric") else "cast({} as text)"
        return ", ".join(shown.format(f"cast({side}.c{position} as {kind})") for side in "ab")

    rows = pair.sql(f"select {', '.join(map(both, range(len(kinds)), kinds))} from s.a a join u.back b using (id)")
    assert len(rows) == 25
    for row in rows:
        assert dict(zip(kinds, row[1::2], strict=True)) == dict(zip(kinds, row[::2], strict=True))
    types = "select data_type, numeric_scale from information_schema.columns where table_name = '{}'"
    types += " order by ordinal_position"
    assert pair.sql(types.format("back"))[: len(SHARED) + 1] == pair.sql(types.format("a"))[: len(SHARED) + 1]


def send(workspace_on, route, expression, status=0):
    workspace = workspace_on(*route.split())
    workspace.model("s.a", f"select 1 as fine, {expression} as tricky", "view")
    workspace.model("t.b", f"select * from {ref('s.a')}", connection="other")
    return workspace, workspace.run(status=status)


@pytest.mark.parametrize(
    ("route", "expression", "expected"),
    [
        ("duckdb postgres", "18446744073709551615::ubigint", "18446744073709551615"),
        ("duckdb postgres", f"{2**127 - 1}::hugeint", str(2**127 - 1)),
        (
            "duckdb postgres",
            "{'d': 12345678901234567.891, 'm': map {'k': [1]}}",
            '{"d": 12345678901234567.891, "m": {"k": [1]}}',
        ),
        ("duckdb postgres", "[[1], [2, null]]", "[[1], [2, null]]"),
        ("duckdb postgres", "date '0044-03-15 (BC)'", "0044-03-15 BC"),
        ("duckdb postgres", "interval '-1 month 3 days'", "-1 mons +3 days"),
        ("duckdb postgres", "null", None),
        ("duckdb duckdb", "{'t': timetz '01:02:03+04', 's': 'a,''b'}", "{'t': '01:02:03+04', 's': 'a,\\'b'}"),
        ("duckdb duckdb", "timestamp_ns '2020-01-01 00:00:00.000000001'", "2020-01-01 00:00:00.000000001"),
        ("postgres duckdb", "array[[1, 2], [3, 4]]", "[[1,2],[3,4]]"),
        ("postgres duckdb", "12.34::money", "12.34"),
        ("postgres duckdb", "1 / 3.0", "0.33333333333333333333"),
        ("postgres duckdb", "date '0044-03-15 BC'", "0044-03-15 (BC)"),
        ("postgres postgres", "'NaN'::numeric", "NaN"),
        ("postgres postgres", "'[0:1][1:1]={{'{'}}{1},{2}}'::int[]", "[0:1][1:1]={{1},{2}}"),
    ],
)
def test_a_tricky_value_arrives(workspace_on, route, expression, expected):
    workspace, _ = send(workspace_on, route, expression)
    assert workspace.sql("select cast(tricky as text) from t.b", "other") == [(expected,)]


@pytest.mark.parametrize(
    ("route", "expression"),
    [
        ("duckdb postgres", "'a' || chr(0)"),
        ("duckdb postgres", "timestamp_ns '2020-01-01 00:00:00.000000001'"),
        ("duckdb postgres", "date '9000-01-01 (BC)'"),
        ("duckdb postgres", "{'x': 'nan'::double}"),
        ("postgres duckdb", "'NaN'::numeric"),
        ("postgres duckdb", "array['NaN'::numeric]"),
        ("postgres duckdb", "1e40"),
        ("postgres duckdb", "1e20 + 1e-20"),
        ("postgres duckdb", "timestamp '294276-01-01'"),
        ("postgres duckdb", '1 as "Tricky", 2'),
    ],
)
def test_a_value_that_the_target_cannot_hold_names_its_column(workspace_on, route, expression):
    workspace, output = send(workspace_on, route, expression, status=1)
    assert "column 'tricky'" in output or "column tricky" in output
    assert workspace.tables("t", "other") == {}


def test_an_incremental_takes_bare_numerics_of_growing_scale(workspace_on):
    workspace = workspace_on("postgres", "duckdb")
    workspace.model("t.b", f"select * from {ref('s.a')}", "incremental", connection="other")
    for value in ("1.5", "2.125", "3"):
        workspace.model("s.a", f"select {value}::numeric as x")
        workspace.run()
    assert workspace.column("t.b", "other") == [Decimal("1.5"), Decimal("2.125"), 3]
