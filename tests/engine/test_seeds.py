"""Seeds. The shared suite has more, for every database."""

import pytest

from teal_dagster import load_project
from teal_dagster.errors import ProjectError
from teal_dagster.testing.bench import ref


def test_an_edited_seed_is_other_code(duck):
    duck.seed("s.a", "id\n1\n")
    duck.seed("s.same", "id\n1\n")
    duck.model("t.b", f"select * from {ref('s.a')}")
    duck.run()
    duck.seed("s.a", "id\n2\n")
    assert duck.statuses("--env", "dev") == {"s.a": "ok", "t.b": "ok"}
    assert (duck.column("t__dev.b"), duck.column("t.b")) == ([2], [1])
    assert duck.statuses("--changed") == {"s.a": "ok", "s.same": "unchanged", "t.b": "ok"}
    duck.seed("s.a", "id\n2\n", columns=[{"name": "ID", "type": "text"}])
    duck.run("--changed")
    assert duck.column("t.b") == ["2"]


def test_an_incremental_seed_and_the_commands(duck):
    merge = {"materialization": "incremental", "strategy": "merge", "primary_key_fields": ["id"]}
    for rows in ("1,a\n2,b", "2,B"):
        duck.seed("s.a", f"id,v\n{rows}", **merge)
        duck.run()
    assert duck.rows("s.a") == [(1, "a"), (2, "B")]
    assert "B" in duck.cli("show", "s.a")
    assert "s.a" in duck.cli("explain")
    assert "is a seed" in duck.cli("compile", "s.a", status=2)
    duck.model("s.b", f"select nope from {ref('s.a')}")
    assert "assets/models/s/b.sql" in duck.cli("check", status=2)


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("a,b\n1,2\n3,4,5\n", {}, "assets/seeds/s/a.csv:3: The row has 3 fields"),
        (b"a\nK\xf6ln\n", {}, "UTF-8"),
        ("", {}, "The file is empty"),
        ("a\n1.5\n", {"name": "a", "type": "integer"}, "cannot hold the value 1.5"),
        ("a\n15e-1\n", {"name": "a", "type": "integer"}, "cannot hold the value 15e-1"),
        ("a\n2024-03-01 10:00\n", {"name": "a", "type": "date"}, "cannot hold the value 2024"),
        ("a\n1\n", {"name": "b", "type": "integer"}, "names the column 'b'"),
        ("a\n1\n", {"name": "a", "type": "whole"}, "has no type 'whole'"),
    ],
)
def test_a_bad_seed(duck, content, column, message):
    duck.seed("s.a", content, columns=[column] if column else [])
    output = duck.run(status=1)
    assert message in output
    assert "set `" not in output.lower()
    assert not duck.tables("s")


def test_mistakes_at_load(duck):
    duck.seed("s.a", "id\n1\n", materialization="view")
    duck.seed("s.b", "id\n1\n")
    duck.model("s.b", "select 1")
    duck.python_model("s.c", "return None", materialization="custom")
    with pytest.raises(ProjectError) as caught:
        load_project(duck.root)
    for text in ("view' needs SQL", "same name as assets/models/s/b.sql", "custom' needs SQL"):
        assert text in str(caught.value)
