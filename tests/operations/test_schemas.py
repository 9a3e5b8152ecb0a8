"""The JSON Schemas that `init` and `gen` write."""

import json
import re

import pytest
import yaml
from code_blocks import BLOCK
from jsonschema import Draft7Validator
from workspace import REPOSITORY, Workspace

from teal_dagster.operations.authoring.schemas import schemas

SCHEMAS = schemas()


def mistakes(schema, text):
    Draft7Validator.check_schema(schema)
    # An editor reads a date as text.
    document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in Draft7Validator(schema).iter_errors(document)]


def test_each_yaml_file_of_the_starter_names_a_schema_that_it_fits_and_gen_refreshes(tmp_path):
    starter = Workspace.__new__(Workspace)
    starter.root = tmp_path
    starter.cli("init")
    for file in tmp_path.rglob("*.yaml"):
        path = file.parent / re.match(r"# yaml-language-server: \$schema=(.+)", file.read_text())[1]
        assert not mistakes(json.loads(path.read_text()), file.read_text())
    starter.write(".schemas/profile.json", "{}")
    assert re.findall(r"\.schemas/\S+", starter.cli("gen")) == [".schemas/profile.json"]
    assert json.loads((tmp_path / ".schemas/profile.json").read_text()) == SCHEMAS["profile"]


def test_the_example_and_the_docs_fit():
    example = REPOSITORY / "example_project"
    files = [(file.relative_to(example).as_posix(), file.read_text()) for file in example.rglob("*.yaml")]
    pages = [page.read_text() for page in REPOSITORY.glob("docs/*.md")]
    # Other pages show only parts of files.
    files += [block[1:] for page in pages if "```console" in page for block in BLOCK.findall(page)]
    fitting = [(SCHEMAS[name[:-5]], text) for name, text in files if name in ("config.yaml", "profile.yaml")]
    fitting += [(SCHEMAS["unit_tests"], text) for name, text in files if name.startswith("assets/unit_tests/")]
    assert len(fitting) > 2
    assert [mistake for schema, text in fitting for mistake in mistakes(schema, text)] == []


@pytest.mark.parametrize(
    ("name", "text", "right", "wrong"),
    [
        ("profile", "models: {stages: [{name: s, defaults: {materialization: X}}]}", "view", "veiw"),
        ("profile", "models: {stages: [{name: s, models: [{name: 1, X: a, tests: [t]}]}]}", "tags", "places"),
        ("config", "connections: [{name: a, type: postgres, config: {X: 1}}]", "password", "path"),
        ("config", "connections: [{name: a, type: X}]", "duckdb", "duck"),
        ("unit_tests", "[{name: a, model: s.a, X: {s.b: [{x: 1}], s.c: select 1}, expect: []}]", "given", "gven"),
    ],
)
def test_a_mistake_is_found(name, text, right, wrong):
    assert not mistakes(SCHEMAS[name], text.replace("X", right))
    assert mistakes(SCHEMAS[name], text.replace("X", wrong))
