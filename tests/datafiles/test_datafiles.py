"""Data files give their exact values, or a message that names the cause."""

import gzip
import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import fsspec
import pytest

from teal_dagster.backends.duckdb.python import in_memory
from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.reader import read_files


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with in_memory() as session:
        yield session


@pytest.fixture
def read(session):
    def read(files, kind="csv", path="in", select="*", **options):
        for name, content in (files if isinstance(files, dict) else {f"a.{kind}": files}).items():
            (file := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
            if kind == "parquet":
                session.execute(f"copy (select {content}) to '{file}'")
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        query = read_files(session, path, kind, ReadOptions(**{"header": True, "infer_types": True, **options}))
        query = f"select {select} from ({query})"
        names = session.column_names(query)
        return [dict(zip(names, row, strict=True)) for row in session.rows(query)]

    return read


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("7 -12 0", "BIGINT"),
        ("0.10 1.10", "DECIMAL(38,2)"),
        ("12345678901234567890 1", "DECIMAL(38,0)"),
        ("0.12345678901234567890123", "DECIMAL(38,23)"),
        ("0.30000000000000004 1e-07 2.5", "DOUBLE"),
        ("true false", "BOOLEAN"),
        ("2024-03-04", "DATE"),
        ("10:11:12", "TIME"),
        *((f"1 {text}", "VARCHAR") for text in ["01067", "+49", "1E5", "0x1F", "1_000", "true", "9" * 39]),
        *((text, "VARCHAR") for text in ["NO", "t", "03-04-24", "03/04/2024", "2024-02-30", "inf", "epoch"]),
        ("9007199254740993 1e-07", "VARCHAR"),
        ("2024-03-04T10:00:00.123456789", "VARCHAR"),
        ("2024-03-04T10:00:00 2024-03-04T10:00:00Z", "VARCHAR"),
    ],
)
def test_a_column_gets_the_type_that_keeps_its_values(read, values, kind):
    rows = read("\n".join(["v", *values.split()]), select="typeof(v) as kind, v::varchar as v")
    assert rows == [{"kind": kind, "v": value} for value in values.split()]


@pytest.mark.parametrize(("last", "expected"), [("5.75", Decimal("5.75")), ("007", "007")])
def test_the_last_row_of_the_last_file_counts(read, last, expected):
    assert read({"1.csv": "v\n5\n", "2.csv": "v\n" + "5\n" * 30000 + last})[-1] == {"v": expected}


def test_formats_and_declared_types(read):
    content = "d,t,iso,zip,n\n03/04/2024,03/04/2024 10:00,2024-03-04T10:00:00,10115,NA\n"
    options = {"date_format": "%d/%m/%Y", "timestamp_format": "%m/%d/%Y %H:%M", "null_value": "NA"}
    moment = datetime.fromisoformat("2024-03-04T10:00")
    assert read(content, types={"zip": "VARCHAR"}, **options) == [
        {"d": date(2024, 4, 3), "t": moment, "iso": moment, "zip": "10115", "n": None}
    ]


CLEAN = 'id,name\n1,"é,\n\n""x"""\n2,""\n3,\n'


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        ("\n \n,\n" + CLEAN, {}),
        (CLEAN.replace("name\n", "name\r\n").replace('2,""\n', '2,""\r'), {}),
        (CLEAN.replace("2,", "  \n2,") + " ", {}),
        (CLEAN.replace("id,name", "id , name"), {}),
        ("Report,\n\n" + CLEAN, {"skip_lines": 1}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (("\ufeff" + CLEAN).encode("utf-16-be"), {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", ";").replace("é;", "é,"), {"any_separator": True}),
        (CLEAN.replace(",", "||").replace("é||", "é,"), {"separator": "||"}),
    ],
)
def test_csv_as_people_save_it(read, content, options):
    assert read(content, **options) == [{"id": 1, "name": 'é,\n\n"x"'}, {"id": 2, "name": ""}, {"id": 3, "name": None}]


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("csv", "id;n\n1;2,5\n", 'Set `sep` to ";"'),
        ("csv", "id;net, EUR\n1;2,5\n", 'Set `sep` to ";"'),
        ("csv", '"id"\t"n"\n1\t2\n', "tabs"),
        ("csv", "Report,,\n,,\nid,a,b\n1,2,3\n", "line 1: the header .* `skipLines`"),
        ("csv", "Report\nid,a\n1,2\n", "the header.* `skipLines`"),
        ("csv", "Report\nid;a\n1;2\n", "the header.* `skipLines`"),
        ("csv", "id,a\r\n1,2\n3,4,5\n", "line 3: the row has 3 fields"),
        ("csv", 'id,a\n1,"b"c\n', "line 2: a quote"),
        ("csv", b"id,a\n" + b"1,a\n" * 500 + b"2,\x80\n", "line 502: .* `encoding`"),
        ("csv", "id,a\n1,2\n".encode("utf-16-le"), "`encoding`"),
        ("csv", "", "is empty"),
        ("json", '{"a": "é"}'.encode("cp1252"), "`encoding`"),
        ("json", '\ufeff{"a": 1}\n{"a": \n', "Malformed JSON"),
        ("json", "[1, 2]", "must hold JSON objects"),
        ("json", '{"a": 1}\n{"A": 2}', "differ only by case"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_refusal_names_the_file_and_the_cause(read, kind, content, cause):
    with pytest.raises(DataFileError, match=cause) as error:
        read(content, kind)
    assert f"in/a.{kind}" in str(error.value)


@pytest.mark.parametrize("path", ["in", "in/**/*"])
def test_a_folder_gives_all_its_visible_files_and_columns(read, path):
    files = {
        "01[x].csv": "id\n1\n",
        "02.CSV": "extra,ID\nx,2\n",
        "03.csv.gz": gzip.compress(b"id\n3\n"),
        "04.CSV.GZ": gzip.compress(b"id\n4\n"),
        "05.csv": "",
        ".old/1.csv": "id\n9\n",
        "_temporary/1.csv": "id\n9\n",
    }
    assert [tuple(row.values()) for row in read(files, path=path)] == [(1, None), (2, "x"), (3, None), (4, None)]


@pytest.mark.parametrize(
    ("kind", "content"), [("csv", "\nday\nmon\n"), ("json", '{"day": "mon"}'), ("parquet", "'mon' as day")]
)
def test_a_folder_name_adds_only_a_column_that_the_files_lack(read, kind, content):
    rows = read({f"day=1/zip={code}/n=2/a.{kind}": content for code in ("01067", "10115")}, kind)
    assert rows == [{"day": "mon", "n": 2, "zip": code} for code in ("01067", "10115")]


def test_parquet_types_widen_only_if_no_value_changes(read):
    rows = read({"1.parquet": "5 as v", "2.parquet": "5.75::double as v, 1 as w"}, "parquet")
    assert rows == [{"v": 5, "w": None}, {"v": 5.75, "w": 1}]
    with pytest.raises(DataFileError, match=r"3\.parquet.* would change 9007199254740993"):
        read({"3.parquet": "9007199254740993 as v"}, "parquet")


def test_json_values_are_exact_at_any_depth(read):
    first = (
        '{"part": "10-11-12", "zip": "10115", "day": "2024-03-04", "n": 5, "big": 123456789012345678901, "on": true,'
        ' "mixed": {"x": 1.10}, "o": {"l": [[{"p": 0.12345678901234567890123}], []], "s": "say \\"1.0\\", 2"}}'
    )
    second = '{"n": 5.75, "mixed": 1.10, "e": 1E5, "o": null}'
    one, two = read({"1.json": first, "2.jsonl": second}, "json")
    nested = {"l": [[{"p": Decimal("0.12345678901234567890123")}], []], "s": 'say "1.0", 2'}
    assert one == {
        "part": "10-11-12",
        "zip": "10115",
        "day": date(2024, 3, 4),
        "n": 5,
        "big": 123456789012345678901,
        "on": True,
        "mixed": '{"x":1.10}',
        "o": nested,
        "e": None,
    }
    assert two == dict.fromkeys(one) | {"n": Decimal("5.75"), "mixed": "1.10", "e": 100000}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_records_with_many_optional_keys(read, encoding):
    content = json.dumps([{f"k{at}": at} for at in range(250)], indent=1).encode(encoding)
    rows = read(content, "json", encoding=encoding.removesuffix("-sig"))
    assert [row[f"k{at}"] for at, row in enumerate(rows)] == list(range(250))


def test_an_empty_json_object_keeps_its_fellows_a_struct(read):
    rows = read('{"o": {}}\n{"o": {"a": 1}}\n{}', "json")
    assert rows == [{"o": {"a": None}}, {"o": {"a": 1}}, {"o": None}]


def test_a_url(session, read):
    files = fsspec.filesystem("memory")
    files.pipe("/datafiles/a.csv", b"zip\n01067\n")
    session.cursor.register_filesystem(files)
    assert read({}, path="memory://datafiles/*.csv") == [{"zip": "01067"}]


def test_a_pipeline_reads_a_spreadsheet_export_in_every_command(duck):
    duck.write("a.csv", "Prices\r\nday;item;cost\r\n03/04/2024;€;0.10\r\n".encode("cp1252"))
    document = """version: "3.0"
input: [{name: a, format: csv, path: a.csv, options: {header: true, inferSchema: true, %s}}]
output: [{name: a, format: csv, path: out.csv, mode: overwrite}]
"""
    duck.model("s.m", 'select * from {{ Ref("p.a") }}')
    duck.write("assets/pipelines/p.yaml", document % "dateFormat: dd/mm/yyyy")
    assert "p.yaml:2: E-X-VALUE: 'dateFormat' cannot have 'mm'" in duck.cli("check", status=2)
    duck.write("assets/pipelines/p.yaml", document % "encoding: Windows-1252")
    assert "p.yaml:2: E-IO-001: a.csv, line 1" in duck.run(status=1)
    options = 'encoding: Windows-1252, skipLines: 1, sep: ";", dateFormat: dd/MM/yyyy'
    duck.write("assets/pipelines/p.yaml", document % options)
    assert "No mistakes" in duck.cli("check")
    assert "SELECT" in duck.cli("compile", "p.a")
    duck.run()
    assert duck.rows("s.m") == [(date(2024, 4, 3), "€", Decimal("0.10"))]
    assert "0.10" in duck.cli("show", "p.a")
    assert "0.10" in duck.cli("show", "p.a", "--query")
