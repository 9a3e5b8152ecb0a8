"""Decides which model each test is a check on, what it waits for and where it runs."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from teal_dagster.errors import Place, did_you_mean
from teal_dagster.loader.assets import ROOT_STAGE, TestFile
from teal_dagster.loader.disabled import is_disabled
from teal_dagster.project.checks import Check, ColumnCheck, SqlCheck
from teal_dagster.project.findings import Findings
from teal_dagster.project.model import Model
from teal_dagster.project.paths import TESTS
from teal_dagster.project.profiles import ModelProfile, Severity, TestListing, TestProfile
from teal_dagster.templates.functions import SOURCE_PREFIX

_PLAIN_ARGUMENT = re.compile(r"[A-Za-z]+ (?:\d+|'[a-z][a-z0-9]*(?:_[a-z0-9]+)*')")
_MAX_ARGUMENTS_LENGTH = 60


class CheckPlanner:
    def __init__(
        self, models: Mapping[str, Model], connection: str, disabled: Mapping[str, ModelProfile], findings: Findings
    ) -> None:
        """`models` are in build order, and `connection` is the project's own."""
        self.models, self.connection, self.findings = models, connection, findings
        self.disabled = disabled
        self.rank = {name: position for position, name in enumerate(models)}

    def place(self, tests: Mapping[str, TestFile]) -> list[Check]:
        checks = {(check.model, check.name): check for check in self._listed(tests)}
        listed = {listing.name for model in self.models.values() for listing in model.profile.tests}
        unlisted = []
        for test in (test for test in tests.values() if self.models and test.name not in listed):
            if place := test.template.names.get("Args"):
                self.findings.suggest(place, "This test reads Args and no model lists it, so it does not run.")
            else:
                unlisted.append(self._unlisted(test))
        columns = [check for model in self.models.values() for check in self._on_columns(model)]
        return [*columns, *checks.values(), *unlisted]

    def _listed(self, tests: Mapping[str, TestFile]) -> Iterator[Check]:
        for model in self.models.values():
            for listing in model.profile.tests:
                if listing.name in tests:
                    yield self._check(tests[listing.name], model.name, listing, "error")
                    continue
                place = listing.at("name") if listing.places else model.profile.at("tests", listing.name)
                hint = did_you_mean(listing.name, tests, f"A test stage.name is the file {TESTS}/<stage>/<name>.sql.")
                self.findings.error(place, f"No test is named '{listing.name}'.{hint}")

    def _unlisted(self, test: TestFile) -> Check:
        refs = self._refs(test)
        last = refs[-1] if refs else list(self.models)[-1]
        if test.profile.blocking:
            return self._check(test, last, test.profile, "error")
        if not test.name.startswith(f"{ROOT_STAGE}."):
            # Teal never ran it, so it must not fail a project that works there.
            return self._check(test, last, test.profile, "warn")
        # A script may change any table, and a test with no Ref may read any.
        also = [name for name, model in self.models.items() if model.has_side_effects or not refs]
        return self._check(test, last, test.profile, "error", also)

    def _refs(self, test: TestFile) -> list[str]:
        return sorted((ref for ref in test.template.refs if ref in self.rank), key=self.rank.__getitem__)

    def _check(
        self, test: TestFile, model: str, listing: TestProfile, default: Severity, also: Iterable[str] = ()
    ) -> Check:
        own, refs = test.profile, self._refs(test)
        severity = listing.severity or own.severity or default
        blocking = severity == "error" and bool(own.blocking if listing.blocking is None else listing.blocking)
        connection = self.models[model if model in refs else refs[-1]].connection if refs else self.connection
        args = listing.args if isinstance(listing, TestListing) else {}
        return SqlCheck(
            name=_name_with(test.name, args),
            test=test.name,
            args=args,
            model=model,
            template=test.template,
            place=Place(test.template.file),
            # The uncommitted rows can be seen only from the model's own session.
            connection=self.models[model].connection
            if blocking
            else own.connection or listing.connection or connection,
            description=own.description or listing.description,
            severity=severity,
            blocking=blocking,
            waits_for=tuple(name for name in dict.fromkeys([*refs, *also]) if name != model),
        )

    def _on_columns(self, model: Model) -> Iterator[Check]:
        seen = Counter[str]()
        for column in model.profile.columns:
            for test in column.tests:
                place = test.at() if test.places else column.at("tests", test.kind)
                parent, _, parent_column = test.references.rpartition(".")
                if parent not in self.models and SOURCE_PREFIX + parent in self.models:
                    parent = SOURCE_PREFIX + parent
                if parent in self.disabled and parent not in self.models:
                    self.findings.error(place, is_disabled(parent, self.disabled[parent]))
                    continue
                if test.references and parent not in self.models:
                    hint = did_you_mean(parent, self.models, "Write stage.model.column.")
                    self.findings.error(place, f"'references' names no model's column in '{test.references}'.{hint}")
                    continue
                name = f"{model.name}.{column.name}.{test.kind}"
                seen[name] += 1
                values = tuple(value for value in test.accepted_values if value is not None)
                yield ColumnCheck(
                    name=name if seen[name] == 1 else f"{name}_{seen[name]}",
                    model=model.name,
                    place=place,
                    connection=model.connection,
                    description=f"`{column.name}`: {test.kind} {test.references or ', '.join(values)}".strip()
                    + f" where {test.where}" * bool(test.where),
                    severity=test.severity,
                    blocking=test.blocking and test.severity == "error",
                    waits_for=(parent,) if parent not in ("", model.name) else (),
                    column=column.name,
                    rule=test.kind,
                    values=values,
                    parent=parent,
                    parent_column=parent_column,
                    where=test.where,
                )


def _name_with(test: str, args: Mapping[str, object]) -> str:
    """Name a listing by its own arguments alone, so that adding or moving another does not rename it."""
    words = [f"{key}_{re.sub(r'[^A-Za-z0-9]+', '_', str(args[key])).strip('_')}" for key in sorted(args)]
    name = ".".join(words)
    # The words tell the arguments apart only if nothing was lost in them.
    is_exact = all(_PLAIN_ARGUMENT.fullmatch(f"{key} {value!r}") for key, value in args.items())
    if len(name) > _MAX_ARGUMENTS_LENGTH or not is_exact:
        digest = hashlib.sha256(json.dumps(args, sort_keys=True).encode()).hexdigest()[:6]
        name = f"{re.sub(r'[^A-Za-z0-9_.]', '_', name)[:_MAX_ARGUMENTS_LENGTH].rstrip('_.')}_{digest}"
    return f"{test}.{name}" if args else test


def with_blocking_upstreams(models: Mapping[str, Model], checks: Iterable[Check]) -> dict[str, Model]:
    """A blocking test runs inside its model's step, so the model must wait for all that the test reads."""
    result = dict(models)
    for check in checks:
        if check.blocking and check.waits_for:
            refs = check.template.refs if isinstance(check, SqlCheck) else {}
            more = {name: refs.get(name, check.place) for name in check.waits_for}
            result[check.model] = replace(result[check.model], upstreams=more | dict(result[check.model].upstreams))
    return result
