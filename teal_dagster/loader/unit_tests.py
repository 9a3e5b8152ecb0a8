"""Reads the unit tests. Loading a project does not, so a broken one never stops a run."""

from __future__ import annotations

from teal_dagster.errors import Place, Problem, UsageError, did_you_mean
from teal_dagster.loader.files import files_under, read_text
from teal_dagster.project.findings import Findings, mistake
from teal_dagster.project.model import SqlModel
from teal_dagster.project.project import Project
from teal_dagster.project.unit_tests import THIS, UNIT_TESTS, UnitTest
from teal_dagster.project.variables import overrides
from teal_dagster.project.yaml_text import Block, parse_yaml_list


def read_unit_tests(project: Project, findings: Findings) -> list[UnitTest]:
    tests: dict[tuple[str, str], UnitTest] = {}
    for parts in files_under(project.root, UNIT_TESTS):
        if not (file := "/".join((UNIT_TESTS, *parts))).lower().endswith((".yaml", ".yml")):
            continue
        with findings.collecting():
            items = parse_yaml_list(read_text(project.root, file), file)
            for block, place in zip(items, items.places, strict=True):
                with findings.collecting():
                    test = _read(block, place)
                    _check(project, test)
                    if (other := tests.setdefault((test.model, test.name), test)) is not test:
                        raise mistake(place, f"{test.model} has a test '{test.name}' at {other.at()}. Rename one.")
    return list(tests.values())


def _read(block: object, place: Place) -> UnitTest:
    if not isinstance(block, Block):
        raise mistake(place, "A unit test has the keys name, model, given and expect.")
    found = Findings()
    if block.get("expect") in (None, ""):
        found.error(place, "The key 'expect' is missing here. For no rows, write 'expect: []'.")
    test = UnitTest.read(block, found)
    # With a key ignored, it would test something other than was meant.
    found.errors += [Problem(one.place, one.message.replace(" is ignored", "")) for one in found.warnings]
    found.raise_errors()
    assert test
    test.places.update({f"given[{name}]": block["given"].places[name] for name in test.given})
    return test


def _check(project: Project, test: UnitTest) -> None:
    if not (model := project.built.get(test.model)):
        raise mistake(test.at("model"), f"No model is named '{test.model}'.{did_you_mean(test.model, project.built)}")
    if not isinstance(model, SqlModel) or model.has_side_effects:
        raise mistake(test.at("model"), f"A unit test needs a model that is one SQL query, and {model.name} is not.")
    if THIS in test.given and not (model.is_incremental or model.uses("this", "ModelFields")):
        raise mistake(test.at("given", THIS), f"{model.name} is not incremental, so it has no use for 'this'.")
    try:
        overrides(project.variables, test.vars)
    except UsageError as error:
        raise mistake(test.at("vars"), str(error)) from None
    if test.partition and not project.partitions:
        raise mistake(test.at("partition"), "'partition' needs 'partitions' in profile.yaml.")
