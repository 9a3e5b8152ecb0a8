"""Teckel pipelines in a project: files in, files out, and models on both sides."""

import duckdb
import pytest
import yaml
from workspace import ref

from teal_dagster import TealError, explain

pytestmark = pytest.mark.slow

FILE = "assets/pipelines/p.yaml"
TYPED = {"header": True, "inferSchema": True}


def pipeline(workspace, steps=(), inputs=None, **output):
    inputs = inputs or [{"name": "a", "format": "csv", "path": "a.csv", "options": TYPED}]
    output = {
        "name": steps[-1]["name"] if steps else "a",
        "format": "parquet",
        "path": "out.parquet",
        "mode": "overwrite",
        **output,
    }
    document = {"version": "3.0", "input": inputs, "transformation": list(steps), "output": [output]}
    workspace.write(FILE, yaml.safe_dump(document, sort_keys=False))


def written(workspace, path="out.parquet"):
    return duckdb.connect().execute(f"from '{workspace.root / path}'").fetchall()


@pytest.fixture
def files(duck):
    duck.model("s.m", "select 1 as x")
    duck.write("a.csv", "id,v\n1,a\n2,\n")
    return duck


def test_models_on_both_sides_and_every_command(pair):
    pair.write("a.csv", "id,amount\n1,10\n1,5\n2,7\n")
    pair.model("s.shops", "select 1 as id, '007' as code")
    pair.model("t.best", f"select * from {ref('p.totals')}", connection="other")
    pair.test("root.one", f"select 1 from {ref('p.totals')} having count(*) <> 1", blocking=True)
    inputs = [
        {"name": "a", "format": "csv", "path": "a.csv", "options": TYPED},
        {"name": "shops", "format": "teal", "path": "s.shops"},
    ]
    steps = [
        {
            "name": "both",
            "join": {"left": "a", "right": [{"name": "shops", "type": "inner", "on": ["a.id = shops.id"]}]},
        },
        {"name": "totals", "group": {"from": "both", "by": ["code"], "agg": ["sum(amount) as total"]}},
    ]
    pipeline(pair, steps, inputs, format="csv", path="out.csv")
    assert "No mistakes" in pair.cli("check")
    assert 'GROUP BY "code"' in pair.cli("compile", "p.totals")
    result = pair.materialize()
    assert pair.rows("t.best", "other") == [("007", 15)]
    facts = result.asset_materializations_for_node("p__totals")[0].metadata
    assert facts["dagster/row_count"].value == 1
    assert [dep.asset_key.path for dep in facts["dagster/column_lineage"].value.deps_by_column["code"]] == [
        ["s", "shops"]
    ]
    assert "007   15" in pair.cli("show", "p.totals")
    assert "007   15" in pair.cli("show", "p.totals", "--query")
    # A pipeline that runs in memory has nowhere to keep its tests' passes.
    tested = "unchanged" if pair.connections["default"]["type"] == "duckdb" else "ok"
    models = dict.fromkeys(["s.shops", "p.totals", "t.best"], "unchanged")
    assert pair.statuses("--changed") == {**models, "root.one": tested}
    assert set(pair.statuses("--select", "p.*")) == {"p.totals", "root.one"}
    plan = pair.cli("explain")
    for line in [
        "[shops] format=teal, path=s.shops",
        "[both] JOIN (from: a, shops)",
        "Wave 4: p.totals",
        "Wave 5: t.best",
    ]:
        assert line in plan


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
@pytest.mark.parametrize("path", ["out/data.{}", "out"])
def test_modes(files, kind, path):
    def run(mode, status=0):
        pipeline(
            files, format=kind, path=path.format(kind), mode=mode, options={"header": True} if kind == "csv" else {}
        )
        output = files.run(status=status)
        return output if status else len(written(files, f"out/*.{kind}"))

    assert run("error") == 2
    assert "E-IO-002" in run("error", 1)
    files.write("out/notes.txt", "precious")
    assert [run("ignore"), run("append"), run("append"), run("overwrite")] == [2, 4, 6, 2]
    assert written(files, f"out/*.{kind}") == [(1, "a"), (2, None)]
    assert sum(path.is_file() for path in files.root.glob("out/*")) == 2


@pytest.mark.parametrize("name", ["mine.csv", "deeper/part-1.csv"])
def test_overwriting_a_folder_replaces_only_its_parts(files, name):
    pipeline(files, format="csv", path="out/", options={"header": True})
    for file in (name, "part-7.csv"):
        files.write(f"out/{file}", "id,v\n9,z\n")
    assert f"holds {name}" in files.run(status=1)
    assert written(files, "out/**/*.csv") == [(9, "z"), (9, "z")]
    (files.root / "out" / name).unlink()
    files.run()
    assert written(files, "out/**/*.csv") == [(1, "a"), (2, None)]


def test_a_failed_write_and_a_foreign_file_stay_as_they_were(files):
    pipeline(files)
    files.run()
    before = (files.root / "out.parquet").read_bytes()
    pipeline(files, [{"name": "b", "select": {"from": "a", "columns": ["CAST(v AS int) as v"]}}])
    assert "E-TYPE-001" in files.run(status=1)
    pipeline(files, [{"name": "b", "select": {"from": "a", "columns": ["v"]}}], mode="append")
    assert "E-SCHEMA-001" in files.run(status=1)
    assert (files.root / "out.parquet").read_bytes() == before
    left = {path.name for pattern in ("*out*", ".*out*/*") for path in files.root.glob(pattern)}
    assert left == {"out.parquet", ".out.parquet.teal", "record"}
    pipeline(files, path="a.csv")
    assert "is no parquet file" in files.run(status=1)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('\ufeffid,v\r\n1,"two\r\nlines"\r\n2,"say ""hi"""\r\n', [(1, "two\r\nlines"), (2, 'say "hi"')]),
        ('id,v\n1,"say \\"hi\\""\n', [(1, 'say "hi"')]),
        ("id,v\n1,#1\n\n2,01/02/2024", [(1, "#1"), (2, "01/02/2024")]),
        ("id,v\n1,a\n2,b,c\n3,d\n", "line 3"),
        ('id,v\n1,a\n2,"b\n3,d\n', "line 3"),
        ("id,v\n1,café\n".encode("latin-1"), "Line: 2"),
    ],
)
def test_csv_as_people_save_it(files, content, expected):
    files.write("a.csv", content)
    pipeline(files, [{"name": "b", "select": {"from": "a", "columns": ["id", "v"]}}])
    if isinstance(expected, str):
        output = files.run(status=1).lower()
        assert ("e-io-001" in output, expected.lower().replace(":", "") in output.replace(":", "")) == (True, True), (
            output
        )
    else:
        files.run()
        assert written(files) == expected


def test_variables(files, monkeypatch):
    files.write("a.csv", "id,v\n1,O'Neil\n2,${X}\n3,c\n")
    files.write(
        FILE,
        """version: "3.0"  # ${IN_A_COMMENT}
input: [{name: a, format: csv, path: "${FOLDER:.}/a.csv", options: {header: true}}]
transformation:
  - {name: b, where: {from: a, filter: "v in ('${WHO}', '$${X}')"}}
  - {name: c, limit: {from: b, count: ${N:5}}}
output: [{name: c, format: parquet, path: out.parquet}]
""",
    )
    assert "p.yaml:4: E-VAR-001" in files.run(status=2)
    assert "path=in/a.csv" in explain(files.root / FILE, variables={"WHO": "", "FOLDER": "in"})
    with pytest.raises(TealError, match="E-VAR-001"):
        explain(files.root / FILE)
    monkeypatch.setenv("WHO", "O'Neil")
    files.run()
    assert written(files) == [("1", "O'Neil"), ("2", "${X}")]


GOOD = """version: "3.0"
input:
  - {name: a, format: csv, path: a.csv, options: {header: true, inferSchema: true}}
transformation:
  - name: b
    where: {from: a, filter: id > 0}
output:
  - {name: b, format: parquet, path: out.parquet}
"""
WHERE = "where: {from: a, filter: id > 0}"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"3.0"', '"2.0"', "1: E-VERSION-001"),
        ("output:", "hooks: {}\noutput:", "7: E-X-KEY: The section 'hooks'"),
        ("format: csv", "format: orc", "3: E-FMT-001"),
        ("format: csv, ", "", "3: E-REQ-001"),
        ("name: a", "name: 1a", "3: E-NAME-002"),
        ("- name: b", "- name: a", "5: E-NAME-001"),
        ("from: a", "from: nope", "6: E-REF-001"),
        ("from: a", "from: b", "6: E-CYCLE-001"),
        ("out.parquet", "out.parquet, mode: upsert", "8: E-MODE-001"),
        (WHERE, f"{WHERE}\n    limit: {{from: a, count: 1}}", "5: E-OP-001"),
        ("where:", "were:", "6: E-OP-002"),
        ("where:", "enrich:", "6: E-X-OP: The transformation 'enrich'"),
        (WHERE, "select: {from: a, columns: []}", "6: E-LIST-001"),
        (WHERE, "orderBy: {from: a, columns: [{column: id, direction: up}]}", "6: E-ENUM-001"),
        ("id > 0", "id > 0; drop table x", "6: E-EXPR-001"),
        ("id > 0", "id > DATE 'soon'", "6: E-EXPR-004"),
        ("id > 0", "idd > 0", "6: E-COL-001"),
        ("id > 0", "id + 1", "6: E-EXPR-001"),
        (WHERE, "group: {from: a, by: [id], agg: [v]}", "6: E-AGG-001"),
        (WHERE, "dropColumns: {from: a, columns: [id, v]}", "6: E-SCHEMA-002"),
        (WHERE, "renameColumns: {from: a, mappings: {id: v}}", "6: E-NAME-003"),
        (WHERE, "sql: {query: select * from s.m, views: [a]}", "6: E-REF-001"),
    ],
)
def test_a_mistake_has_its_code_and_line(files, old, new, expected):
    files.write(FILE, GOOD.replace(old, new, 1))
    assert f"p.yaml:{expected}" in files.cli("check", status=2)


def test_a_missing_input_touches_no_output(files):
    files.write(FILE, GOOD.replace("a.csv", "gone.csv"))
    assert "p.yaml:3: E-IO-001" in files.run(status=1)
    assert not list(files.root.glob("*out*"))
