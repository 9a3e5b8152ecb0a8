"""Expressions give the answers in the two tables beside this file.

A line has an input, an expression, and its rows as JSON or the word `error`. `spark.tsv` has Spark 4.3's answers, in
UTC, with ANSI mode on only for casts and overflows, and with a map's last duplicate key winning. `teckel.tsv` has what
Teckel's specification defines otherwise, or Spark lacks.
"""

import json
import math
import re
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from workspace import REPOSITORY

from teal_dagster.errors import Place, ProjectError
from teal_dagster.teckel.expressions.functions import REFUSED
from teal_dagster.teckel.step import Step

CASES = [
    line.split("\t")
    for path in sorted(Path(__file__).with_name("expression_answers").glob("*.tsv"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
INPUTS = """
    SET TimeZone = 'UTC';
    CREATE TABLE one_row AS SELECT 1 AS id;
    CREATE TABLE numbers AS SELECT *, NULL::INT AS nothing, if(id = 1, 5, NULL) AS one, [id] AS l
    FROM (VALUES (1, 1, 2), (2, 2, 2), (3, 3, 7), (4, 10, 5), (5, NULL, NULL)) t(id, x, y)
"""


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection.execute(INPUTS)


def rows_of(database, table, expression):
    def first_type(query):
        return database.execute(f"DESCRIBE {query}").fetchone()[1]

    shape = dict.fromkeys(database.table(table).columns)
    step = Step("step", None, {table: table}, {table: shape}, [table], None, first_type)
    return database.execute(f"SELECT {step.sql(expression, Place('p.yaml', 1), named=True)} FROM {table}").fetchall()


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(f"{float(value):.10g}") if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return value.hex()
    return str(value).removesuffix("+00:00") if isinstance(value, date | time | timedelta) else value


@pytest.mark.parametrize(("table", "expression", "answer"), CASES, ids=[case[1] for case in CASES])
def test_an_answer(database, table, expression, answer):
    if answer == "error":
        with pytest.raises((duckdb.DataError, duckdb.InvalidInputException, ProjectError)):
            rows_of(database, table, expression)
    else:
        assert sorted(plain(rows_of(database, table, expression)), key=json.dumps) == json.loads(answer)


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        *((f"{name}(x)", f"E-X-OP: The function {name} is not supported") for name in REFUSED),
        ("date_format(x, 'yyyy-ww')", "has ww, which is not supported"),
        ("to_date(x, x)", "must be text in quotes"),
        ("transform(x, 1)", "lacks a lambda"),
        ("array_union(x)", "Write array_union(array1, array2)"),
        ("from_json(x, 'a nonsense')", "E-TYPE-001"),
    ],
)
def test_what_is_refused_as_the_project_loads(duck, expression, complaint):
    duck.model("s.m", "select 1 as x")
    duck.write(
        "assets/pipelines/p.yaml",
        f"""version: "3.0"
input: [{{name: m, format: teal, path: s.m}}]
transformation: [{{name: t, select: {{from: m, columns: ["{expression}"]}}}}]
output: [{{name: t, format: csv, path: out.csv}}]
""",
    )
    with pytest.raises(ProjectError, match=rf"p\.yaml:3: .*{re.escape(complaint)}"):
        duck.definitions()


def test_a_sum_of_many_terms(database):
    assert rows_of(database, "one_row", " + ".join(["id"] * 200)) == [(200,)]


def test_the_docs_list_the_refused_functions():
    (line,) = re.findall(r"^- Refused functions: .*", (REPOSITORY / "docs/pipelines.md").read_text(), re.MULTILINE)
    assert re.findall(r"`(\w+)`", line) == list(REFUSED)
