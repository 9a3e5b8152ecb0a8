"""Decides which model each test is a check on, what it waits for and where it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from teal_dagster.errors import Place, did_you_mean
from teal_dagster.project.assets import ROOT_STAGE, Test
from teal_dagster.project.files import TESTS
from teal_dagster.project.findings import Findings
from teal_dagster.project.model import Check, Model
from teal_dagster.project.profiles import Severity, TestProfile


def place_tests(
    tests: Mapping[str, Test], models: Mapping[str, Model], connection: str, findings: Findings
) -> list[Check]:
    """`models` are in build order, and `connection` is the project's own."""
    rank = {name: position for position, name in enumerate(models)}

    def refs_of(test: Test) -> list[str]:
        return sorted((ref for ref in test.template.refs if ref in rank), key=rank.__getitem__)

    def check(test: Test, model: str, listing: TestProfile, severity: Severity, also: Iterable[str] = ()) -> Check:
        refs = refs_of(test)
        by_refs = models[model if model in refs else refs[-1]].connection if refs else connection
        return Check(
            name=test.name,
            model=model,
            template=test.template,
            connection=test.profile.connection or listing.connection or by_refs,
            description=test.profile.description or listing.description,
            severity=severity,
            waits_for=tuple(name for name in dict.fromkeys([*refs, *also]) if name != model),
        )

    checks: dict[tuple[str, str], Check] = {}
    for model in models.values():
        for listing in model.profile.tests:
            if listing.name in tests:
                checks[model.name, listing.name] = check(tests[listing.name], model.name, listing, "error")
            else:
                hint = did_you_mean(listing.name, tests, f"A test stage.name is the file {TESTS}/<stage>/<name>.sql.")
                findings.error(listing_place(model, listing), f"No test is named '{listing.name}'.{hint}")

    listed = {name for _, name in checks}
    scripts = [model.name for model in models.values() if model.kind in ("custom", "raw")]
    for test in tests.values():
        if test.name in listed or not models:
            continue
        refs = refs_of(test)
        last = refs[-1] if refs else next(reversed(list(models)))
        if test.name.startswith(f"{ROOT_STAGE}."):
            # A script may change any table, and a test with no Ref may read any.
            checks[last, test.name] = check(test, last, test.profile, "error", scripts if refs else models)
        else:
            # Teal never ran it, so it must not fail a project that works there.
            checks[last, test.name] = check(test, last, test.profile, "warn")
    return list(checks.values())


def listing_place(model: Model, listing: TestProfile) -> Place:
    return listing.at("name") if listing.places else model.profile.at("tests", listing.name)
