"""Loading a project, and what it says about mistakes."""

import subprocess
import sys

import pytest
from workspace import ref

from teal_dagster import TealError, load_project
from teal_dagster.project.selection import select

CONFIG = "connections:\n  - name: default\n    type: duckdb\n    config:\n      path: db.duckdb\n"
PROFILE = "name: shop\nmodels:\n  stages:\n    - name: s\n"


def problems(workspace):
    with pytest.raises(TealError) as raised:
        load_project(workspace.root)
    return str(raised.value)


def block(yaml):
    return f'{{{{ define "profile.yaml" }}}}\n{yaml}\n{{{{ end }}}}\nselect 1'


def test_all_mistakes_are_reported_together_and_nothing_is_written(duck):
    duck.model("s.customers", "select 1 as x", tests=["s.nun"], connection="defalt")
    duck.model("s.a", f"select *\nfrom {ref('s.custmers')}")
    duck.model("s.b", block("materialisation: view\nis_data_framed: maybe"))
    duck.model("s.c", "select\n\n{{ TaskId }}")
    duck.model("s.hen", f"select * from {ref('s.egg')}")
    duck.model("s.egg", f"select * from {ref('s.hen')}")
    duck.test("s.none", "select {% if %}")
    before = set(duck.root.rglob("*"))
    output = duck.cli("run", status=2)
    for expected in [
        "s/a.sql:2: No model is named 's.custmers'. Did you mean 's.customers'?",
        "s/b.sql:2: Unknown key 'materialisation'. Did you mean 'materialization'?",
        "s/b.sql:3: 'is_data_framed' must be true or false.",
        "s/c.sql:3: ",
        "s/customers.sql:1: No connection is named 'defalt'. Did you mean 'default'?",
        "s/customers.sql:1: No test is named 's.nun'. Did you mean 's.none'?",
        "s.egg -> s.hen",
        "tests/s/none.sql:1: ",
    ]:
        assert expected in output
    assert set(duck.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("config.yaml", CONFIG.replace("duckdb\n", "duckbd\n", 1), "config.yaml:3: Unknown connection type 'duckbd'"),
        (
            "config.yaml",
            CONFIG.replace("path: db.duckdb", "extensions:"),
            "config.yaml:4: The connection 'default' needs",
        ),
        ("config.yaml", CONFIG.replace("    type", "\ttype"), "config.yaml:3: Invalid YAML"),
        ("config.yaml", CONFIG + "      path: other.duckdb\n", "config.yaml:6: The key 'path' is repeated from line 5"),
        ("config.yaml", CONFIG + "cores: many\n", "config.yaml:6: 'cores' must be a whole number"),
        ("config.yaml", CONFIG.encode("utf-16"), "config.yaml:1: The text is not UTF-8"),
        ("config.yaml", CONFIG.replace("db.duckdb", "s.duckdb"), "cannot tell the stage 's' from the file"),
        ("config.yaml", "", "config.yaml:1: The key 'connections' is missing"),
        ("config.yaml", "- a\n", "config.yaml:1: Expected lines of the form"),
        ("profile.yaml", PROFILE + "    - name: s\n", "profile.yaml:5: The stage 's' is listed twice"),
        ("profile.yaml", PROFILE + "connection: nope\n", "profile.yaml:5: No connection is named 'nope'"),
        ("profile.yaml", PROFILE + "      models: [{name: ordrs}]\n", "Did you mean 'orders'?"),
        ("profile.yaml", "a: " + "[" * 100 + "]" * 100, "nested over the limit"),
        (
            "profile.yaml",
            "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
            "aliases expand to over the limit",
        ),
        ("assets/models/s/a.sql", block("materialization: tabel"), "a.sql:2: 'materialization' must be 'table'"),
        (
            "assets/models/s/a.sql",
            block("indexes:\n  - name: i\n  - fields: [x]"),
            "a.sql:4: The key 'name' is missing",
        ),
        ("assets/models/s/a.sql", block("description: a: b"), "a.sql:2: Invalid YAML"),
        ("assets/models/s/a.sql", "select 1\n-- café".encode("latin-1"), "a.sql:2: The text is not UTF-8"),
        ("assets/models/s/a.sql", ref("s.a"), "'s.a' refers to itself"),
        ("assets/models/s/a.sql", " \n", "a.sql:1: The file is empty"),
        ("assets/models/s/orders.SQL", "select 1", "has the same name as"),
        ("assets/models/s/Orders.sql", "select 1", "get one name in the database"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_mistake_names_its_place(duck, file, text, expected):
    duck.model("s.orders", "select 1")
    duck.write(file, text)
    assert expected in problems(duck)


def test_profile_yaml_wins_for_each_key_and_true_wins_for_flags(duck):
    duck.listed["s"] = [{"name": "s.a", "materialization": "incremental", "is_data_framed": False, "tests": []}]
    duck.model("s.a", "select 1", "view", description="Mine.", is_data_framed=True)
    profile = load_project(duck.root).models["s.a"].profile
    assert (profile.materialization, profile.description, profile.is_data_framed) == ("incremental", "Mine.", True)


def test_files_as_people_save_them(duck):
    text = block("  materialization: View\n  persist_inputs: yes\n  description: 007\n  indexes:")
    duck.write("assets/models/s/a.SQL", "\ufeff" + text.replace("\n", "\r\n"))
    duck.write("assets/models/s/.#a.sql", "{% an editor's lock file")
    duck.write("profile.yaml", "\ufeff---\r\n" + PROFILE.replace("\n", "\r\n"))
    project = load_project(duck.root)
    profile = project.models["s.a"].profile
    assert (profile.materialization, profile.persist_inputs, profile.description) == ("view", True, "007")
    assert project.warnings == ()


def test_warnings(duck):
    duck.model("s.a", "select 1", colour="teal")
    duck.write("assets/models/attic/b.sql", "{% broken")
    assert [str(warning) for warning in load_project(duck.root).warnings] == [
        "assets/models/attic/b.sql: This file is ignored: profile.yaml lists no stage 'attic'.",
        "assets/models/s/a.sql:1: Unknown key 'colour' is ignored.",
    ]


@pytest.mark.parametrize(
    ("selections", "expected"),
    [
        (["s.b"], "s.b"),
        (["+s.b"], "s.a s.b"),
        (["s.b+"], "s.b t.c"),
        (["+s.b+"], "s.a s.b t.c"),
        (["t.*"], "t.c t.d"),
        (["*"], "s.a s.b t.c t.d"),
        (["s.a, t.d", "s.b"], "s.a s.b t.d"),
    ],
)
def test_selection(duck, selections, expected):
    for name, sql in {"s.a": "1", "s.b": ref("s.a"), "t.c": ref("s.b"), "t.d": ref("s.a")}.items():
        duck.model(name, sql)
    assert select(load_project(duck.root), selections) == set(expected.split())


def test_a_selection_that_matches_nothing(duck):
    duck.model("s.orders", "select 1")
    assert "Did you mean 's.orders'?" in duck.run("--select", "s.order+", status=2)


@pytest.mark.slow
def test_compile_imports_neither_dagster_nor_a_driver(duck):
    duck.model("s.a", "select {{ IsIncremental() }}, {{ Input.n }} from {{ this() }}")
    arguments = ["compile", "s.a", "--incremental", "--input-data", '{"n": 3}', "--project-path", duck.root]
    command = [sys.executable, "-X", "importtime", "-m", "teal_dagster", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "select True, 3 from s.a\n"
    assert not {"dagster", "duckdb", "pyarrow"} & {line.split()[-1] for line in done.stderr.splitlines()}
