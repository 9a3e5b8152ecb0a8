"""The rows that each of Teckel's transformations and expressions gives."""

import re
from datetime import date

import duckdb
import pytest
from workspace import REPOSITORY

from teal_dagster.teckel.operations import OPERATIONS, REFUSED

pytestmark = pytest.mark.slow

N = None
TABLES = {
    "a": "(1, 'x', 10), (2, 'x', null), (3, null, 30), (null, 'y', 10)) t(id, k, n)",
    "b": "(1, 'p'), (3, 'q'), (null, 'r')) t(id, w)",
    "c": "(1), (1), (null)) t(id)",
    "d": "(1), (null), (4)) t(id)",
    "nest": """({'p': {'q': 1}}, [7, 8], map {1: 'one'}, '{"z": 5}'), (null, [], null, 'oops')) t(s, l, m, j)""",
    "dim": "(1, 'old', now(), null::timestamptz, true), (3, 'q', now(), null, true)) t(id, w, since, until, live)",
}
A = [(1, "x", 10), (2, "x", N), (3, N, 30), (N, "y", 10)]


def joined(kind, on="['a.id = b.id']"):
    return f"join: {{left: a, right: [{{name: b, type: {kind}, on: {on}}}]}}; select: {{from: t0, columns: [a.id, w]}}"


def as_of(more):
    return (
        f"asOfJoin: {{left: a, right: b, leftAsOf: id, rightAsOf: id{more}}}; select: {{from: t0, columns: [a.id, w]}}"
    )


# Steps are t0, t1 and so on. A set of rows may come in any order.
CASES = {
    "select: {from: a, columns: [a.k, n * 2 as twice]}": [("x", 20), ("x", N), (N, 60), ("y", 20)],
    "where: {from: a, filter: n <> 30}": [A[0], A[3]],
    "group: {from: a, by: [k], agg: [sum(n), count(n) as c]}": {("x", 10, 1), (N, 30, 1), ("y", 10, 1)},
    "orderBy: {from: a, columns: [{column: n, direction: desc}]}": [A[2], A[0], A[3], A[1]],
    "orderBy: {from: a, columns: [{column: k, nulls: first}]}; limit: {from: t0, count: 2}": [A[2], A[0]],
    joined("inner"): {(1, "p"), (3, "q")},
    joined("left"): {(1, "p"), (2, N), (3, "q"), (N, N)},
    joined("right"): {(1, "p"), (3, "q"), (N, "r")},
    joined("outer"): {(1, "p"), (2, N), (3, "q"), (N, N), (N, "r")},
    joined("cross", "[]"): {(row[0], w) for row in A for w in "pqr"},
    "join: {left: a, right: [{name: b, type: left_semi, on: [a.id == b.id]}]}": {A[0], A[2]},
    "join: {left: a, right: [{name: b, type: left_anti, on: [a.id = b.id]}]}": {A[1], A[3]},
    "union: {sources: [c, d]}": [(1,), (1,), (N,), (1,), (N,), (4,)],
    "union: {sources: [c, d], all: false}": {(1,), (N,), (4,)},
    "union: {sources: [d, b], byName: true, allowMissingColumns: true}": {
        (1, N),
        (N, N),
        (4, N),
        (1, "p"),
        (3, "q"),
        (N, "r"),
    },
    "intersect: {sources: [c, d]}": {(1,), (N,)},
    "except: {left: c, right: d, all: true}": [(1,)],
    "distinct: {from: c}": {(1,), (N,)},
    "distinct: {from: a, columns: [n]}; select: {from: t0, columns: [n]}": {(10,), (N,), (30,)},
    "addColumns: {from: c, columns: [{name: id, expression: id + 1}, {name: z, expression: id * 2}]}": [
        (2, 4),
        (2, 4),
        (N, N),
    ],
    "addColumns: {from: d, columns: [{name: h, expression: id * 0.7}, {name: z, expression: cast(h as int)}]}; "
    "castColumns: {from: t0, columns: [{name: h, targetType: long}]}": [(1, 0, 0), (N, N, N), (4, 2, 2)],
    "select: {from: nest, columns: [posexplode(l)]}; select: {from: t0, columns: [col, pos]}": [(7, 0), (8, 1)],
    "window: {from: c, partitionBy: [id], functions: [{expression: collect_list(id), alias: z}]}; "
    "select: {from: t0, columns: [size(z)]}; orderBy: {from: t1, columns: [size(z)]}": [(0,), (2,), (2,)],
    "pivot: {from: a, groupBy: [n], pivotColumn: k, values: [x], agg: ['percentile(id, 0.5)']}": {
        (10, 1),
        (N, 2),
        (30, N),
    },
    "dropColumns: {from: b, columns: [w]}": [(1,), (3,), (N,)],
    "renameColumns: {from: d, mappings: {id: z}}; where: {from: t0, filter: z is null}": [(N,)],
    "castColumns: {from: b, columns: [{name: w, targetType: Long}, {name: id, targetType: string}]}": [
        ("1", N),
        ("3", N),
        (N, N),
    ],
    "window: {from: a, partitionBy: [n], orderBy: [id], functions: [{expression: row_number(), alias: r}]}": {
        (*row, rank) for row, rank in zip(A, (1, 1, 1, 2), strict=True)
    },
    "pivot: {from: a, groupBy: [n], pivotColumn: k, agg: [count(*)]}": {(10, 1, 1, 0), (N, 1, 0, 0), (30, 0, 0, 1)},
    "pivot: {from: a, groupBy: [n], pivotColumn: k, values: [x], agg: [max(id)]}": {(10, 1), (N, 2), (30, N)},
    "unpivot: {from: a, ids: [k], values: [n], variableColumn: what, valueColumn: v}": [(k, "n", n) for _, k, n in A],
    "select: {from: nest, columns: [s, l]}; flatten: {from: t0, explodeArrays: true}": {(1, 7), (1, 8)},
    "flatten: {from: nest}; select: {from: t0, columns: [s_p_q]}": [(1,), (N,)],
    "sample: {from: a, fraction: 1.0, seed: 7}": A,
    "conditional: {from: d, outputColumn: z, branches: [{condition: id > 1, value: \"'big'\"}]}": [
        (1, N),
        (N, N),
        (4, "big"),
    ],
    "split: {from: d, condition: id > 1, pass: yes, fail: no}; select: {from: no, columns: [id]}": [(1,), (N,)],
    "sql: {query: 'select count(id) from c; ', views: [c]}": [(2,)],
    "rollup: {from: c, by: [id], agg: [count(*), grouping(id)]}": {(1, 2, 0), (N, 1, 0), (N, 3, 1)},
    "cube: {from: c, by: [id], agg: [count(*)]}": {(1, 2), (N, 1), (N, 3)},
    "groupingSets: {from: c, sets: [[id], []], agg: [count(*)]}": {(1, 2), (N, 1), (N, 3)},
    "scd2: {current: dim, incoming: b, keyColumns: [id], trackColumns: [w], startDateColumn: since, endDateColumn: "
    "until, currentFlagColumn: live}; select: {from: t0, columns: [w, live, until is null]}": {
        ("old", False, False),
        *((w, True, True) for w in "pqr"),
    },
    "schemaEnforce: {from: d, mode: evolve, "
    "columns: [{name: id, dataType: string}, {name: z, dataType: int, default: '7'}]}": [
        (id, 7) for id in ("1", N, "4")
    ],
    "repartition: {from: a, numPartitions: 4}; coalesce: {from: t0, numPartitions: 1}": A,
    "hint: {from: a, hints: [{name: broadcast}]}": A,
    "offset: {from: a, count: 3}": A[3:],
    "tail: {from: a, count: 2}": A[2:],
    "fillNa: {from: a, value: 0}": [(1, "x", 10), (2, "x", 0), (3, N, 30), (0, "y", 10)],
    "fillNa: {from: b, values: {id: 9}}": [(1, "p"), (3, "q"), (9, "r")],
    "dropNa: {from: a}": A[:1],
    "dropNa: {from: a, columns: [k, n], how: all}": A,
    "replace: {from: b, mappings: [{old: p, new: P}, {old: 3, new: 4}]}": [(1, "P"), (4, "q"), (N, "r")],
    "merge: {target: b, source: d, on: [b.id = d.id], "
    "whenMatched: [{action: update, set: {w: \"'new'\"}}], whenNotMatched: "
    "[{action: insert, condition: d.id > 0, set: {id: d.id}}], "
    "whenNotMatchedBySource: [{action: delete, condition: b.id = 3}]}": {
        (1, "new"),
        (4, N),
        (N, "r"),
    },
    "parse: {from: nest, column: j, format: json, schema: [{name: z, dataType: int}]}; "
    "select: {from: t0, columns: [z]}": [
        (5,),
        (N,),
    ],
    as_of(""): {(1, "p"), (2, "p"), (3, "q"), (N, N)},
    as_of(", direction: forward, allowExactMatches: false, type: inner"): {(1, "q"), (2, "q")},
    as_of(", direction: nearest, tolerance: '0'"): {(1, "p"), (2, N), (3, "q"), (N, N)},
    "describe: {from: d, statistics: [count, mean, max]}": [("count", 2), ("mean", 2.5), ("max", 4)],
    "crosstab: {from: a, col1: n, col2: k}": {(10, 1, 1, 0), (N, 1, 0, 0), (30, 0, 0, 1)},
}
EXPRESSIONS = {
    "concat('a', NULL)": N,
    "concat('a', 1 + 1)": "a2",
    "1 || 2": "12",
    "'it''s \\n'": "it's \\n",
    "NULL <=> NULL": True,
    "NOT false AND false OR true": True,
    "7 / 2": 3.5,
    "-7 % 3": -1,
    "~0": -1,
    "2 NOT BETWEEN 1 AND 3": False,
    "'Abc' RLIKE '^A.'": True,
    "TRY_CAST('abc' AS integer)": N,
    "CAST('42' AS long)": 42,
    "l[0]": 7,
    "l[-1]": N,
    "l[size(l) - 1]": 8,
    "element_at(l, 1)": 8,
    "m[1]": "one",
    "size(m)": 1,
    "s.p.q": 1,
    "nest.s.p.q": 1,
    "`j`": '{"z": 5}',
    "get_json_object(j, '$.z')": "5",
    "transform(l, x -> x + 1)": [8, 9],
    "array_position(l, 9)": 0,
    "array_distinct(ARRAY(2, 1, 2))": [2, 1],
    "substring(str => 'abcdef', len => 2, pos => 3)": "cd",
    "replace(upper(trim(' ab ')), 'A', 'c')": "cB",
    "date_diff(DATE '2024-03-01', DATE '2024-02-01')": 29,
    "date_add(DATE '2024-02-28', 2)": date(2024, 3, 1),
    "to_date('01.02.2024', 'dd.MM.yyyy')": date(2024, 2, 1),
    "hour(TIMESTAMP '2024-01-01T10:00:00+02:00' + INTERVAL 1 DAY 2 HOURS)": 10,
    "length(CAST(X'4142' AS string))": 2,
    "ifnull(nullif(1, 1), mod(7, 4))": 3,
    "row_number() OVER (ORDER BY s.p.q DESC)": 1,
}


def rows_of(workspace, steps):
    names = [name for name in TABLES if re.search(rf"\b{name}\b", " ".join(steps))]
    for name in names:
        duckdb.connect().execute(f"copy (from (values {TABLES[name]}) to '{workspace.root}/{name}.parquet'")
    inputs = "".join(f"  - {{name: {name}, format: parquet, path: {name}.parquet}}\n" for name in names)
    body = "".join(f"  - name: t{number}\n    {step}\n" for number, step in enumerate(steps))
    output = f"output: [{{name: t{len(steps) - 1}, format: parquet, path: out.parquet}}]"
    workspace.write("assets/pipelines/p.yaml", f'version: "3.0"\ninput:\n{inputs}transformation:\n{body}{output}')
    workspace.model("s.m", "select 1 as x")
    workspace.run("--select", "p.*")
    return duckdb.connect().execute(f"from '{workspace.root}/out.parquet'").fetchall()


@pytest.mark.parametrize("steps", CASES, ids=lambda steps: steps[:70])
def test_a_transformation(duck, steps):
    rows, expected = rows_of(duck, re.split(r"(?<=}); ", steps)), CASES[steps]
    assert (type(expected)(rows), len(rows)) == (expected, len(expected))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression(duck, expression):
    written = expression.replace("'", "''")
    assert (EXPRESSIONS[expression],) in rows_of(duck, [f"select: {{from: nest, columns: ['{written} as z']}}"])[:1]


def test_all_45_are_tested_or_refused_and_are_in_the_docs():
    assert {key for steps in CASES for key in re.findall(r"(?:^|; )(\w+): ", steps)} == OPERATIONS.keys()
    rows = re.findall(
        r"^\| `(\w+)` \| (Yes|No|Does nothing)", (REPOSITORY / "docs/pipelines.md").read_text(), re.MULTILINE
    )
    assert len(rows) == 45
    assert {key: said != "No" for key, said in rows} == dict.fromkeys(OPERATIONS, True) | dict.fromkeys(REFUSED, False)
