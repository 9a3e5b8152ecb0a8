"""Finds and reads the models, seeds and tests under assets/."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from teal_dagster.errors import Place, ProjectError, did_you_mean, nearest
from teal_dagster.loader.defaults import check_defaults, with_defaults
from teal_dagster.loader.files import files_under, read_text
from teal_dagster.project.findings import Findings
from teal_dagster.project.loaded import PythonModel, SeedModel
from teal_dagster.project.model import SQL_KINDS, Model, RawModel, TableModel
from teal_dagster.project.paths import MACROS, MODELS, PROFILE, SEEDS, TESTS
from teal_dagster.project.profiles import ModelProfile, ProjectProfile, Stage, TestProfile
from teal_dagster.project.unit_tests import UNIT_TESTS
from teal_dagster.project.yaml_text import Block, parse_yaml
from teal_dagster.templates import Template, Templates

ROOT_STAGE = "root"
_DBT_PROPERTIES = re.compile(r"^(?:models|sources|seeds|unit_tests):", re.MULTILINE)
P = TypeVar("P", ModelProfile, TestProfile)


@dataclass(frozen=True)
class TestFile:
    name: str
    template: Template
    profile: TestProfile


class AssetReader:
    def __init__(self, root: Path, findings: Findings, variables: Mapping[str, object] | None) -> None:
        self.root, self.findings = root, findings
        macro_files = [file for _, file in self._files(MACROS, ".sql")]
        for file in macro_files:
            try:
                read_text(root, file)
            except ProjectError as error:
                findings.warn(Place(file), f"This file's macros are ignored. {error.problems[0].message}")
        self.templates = Templates(root, partial(read_text, root), variables, macro_files)
        #: The profiles of the models that `enabled: false` leaves out, by name.
        self.disabled: dict[str, ModelProfile] = {}
        self._python_by_folder: dict[str, dict[str, list[str]]] = {}

    def models(self, profile: ProjectProfile | None) -> list[Model]:
        """Read each stage's models. Without a usable profile.yaml, every folder is read for its mistakes."""
        found: dict[str, dict[str, str]] = {}
        nested = {stage.name for stage in profile.models.stages if stage.subfolders} if profile else set()
        for what, folder, suffix in (("model", MODELS, ".sql"), ("seed", SEEDS, ".csv")):
            for (*folders, table), file in self._files(folder, suffix):
                if not folders or (len(folders) > 1 and folders[0] not in nested):
                    where = f"{folder}/<stage>/<name>{suffix}"
                    remedy = " To allow subfolders, give the stage 'subfolders: true'." * bool(folders)
                    self.findings.warn(Place(file), f"This file is ignored: a {what} is {where}.{remedy}")
                elif (twin := found.setdefault(folders[0], {}).setdefault(table, file)) != file:
                    self.findings.error(Place(file), f"This {what} has the same name as {twin}. Rename one.")
        self._warn_of_dbt_properties()
        if profile is None:
            stages = [Stage(name=name) for name in found]
        else:
            stages = list(profile.models.stages)
            self._compare_with_folders(stages, found)
        connection = profile.connection if profile else ""
        return [model for stage in stages for model in self._stage(stage, found.get(stage.name, {}), connection)]

    def tests(self) -> dict[str, TestFile]:
        tests: dict[str, TestFile] = {}
        for (*folders, stem), file in self._files(TESTS, ".sql"):
            name = ".".join([*(folders or [ROOT_STAGE]), stem])
            if len(folders) > 1:
                self.findings.warn(Place(file), f"This file is ignored: a test is {TESTS}/[<stage>/]<name>.sql.")
            elif name in tests:
                self.findings.error(Place(file), f"This test has the same name as {tests[name].template.file}.")
            else:
                tests[name] = TestFile(name, *self._read(file, TestProfile))
                self.findings.errors += tests[name].template.problems
        return tests

    def _files(self, folder: str, suffix: str) -> Iterator[tuple[tuple[str, ...], str]]:
        for parts in files_under(self.root, folder):
            if parts[-1].lower().endswith(suffix):
                yield (*parts[:-1], parts[-1][: -len(suffix)]), "/".join((folder, *parts))

    def _warn_of_dbt_properties(self) -> None:
        """Their tests would be lost without a word. Other YAML files may be data that a model reads."""
        for parts in files_under(self.root, MODELS):
            if parts[-1].lower().endswith((".yml", ".yaml")):
                file = "/".join((MODELS, *parts))
                with suppress(ProjectError):
                    if _DBT_PROPERTIES.search(read_text(self.root, file)):
                        remedy = f"Move its models and sources to {PROFILE}, and its unit tests to {UNIT_TESTS}/."
                        self.findings.warn(Place(file), f"This file is ignored, with its tests. {remedy}")

    def _compare_with_folders(self, stages: list[Stage], found: dict[str, dict[str, str]]) -> None:
        seen: set[str] = set()
        uncovered = found.keys() - {stage.name for stage in stages}
        for stage in list(stages):
            if stage.name in seen:
                self.findings.error(stage.at("name"), f"The stage '{stage.name}' is listed twice. Keep one.")
                stages.remove(stage)
            elif stage.name not in found and (match := nearest(stage.name, uncovered, 0.8)):
                self.findings.error(
                    stage.at("name"), f"The stage '{stage.name}' has no models. Did you mean '{match}'?"
                )
            seen.add(stage.name)
        for name in uncovered:
            for file in found[name].values():
                self.findings.warn(Place(file), f"This file is ignored: {PROFILE} lists no stage '{name}'.")

    def _stage(self, stage: Stage, files: dict[str, str], connection: str) -> Iterator[Model]:
        if stage.defaults:
            check_defaults(stage.defaults, self.findings)
        listed: dict[str, ModelProfile] = {}
        for entry in stage.models:
            table = entry.name if entry.name in files else entry.name.removeprefix(f"{stage.name}.")
            if table in listed:
                self.findings.error(entry.at("name"), f"'{table}' is also listed at {listed[table].at('name')}.")
            listed[table] = entry
        raw = {table: entry for table, entry in listed.items() if entry.materialization == "raw"}
        for table, declared in raw.items():
            if table in files:
                self.findings.error(declared.at("materialization"), f"A raw asset is Python. Remove {files[table]}.")
            elif profile := self._enabled(stage, table, declared, is_sql=False):
                yield self._raw(stage.name, table, self._python_file(stage, table), profile, connection)
        for table in sorted(listed.keys() - files.keys() - raw.keys()):
            if not (profile := self._enabled(stage, table, listed[table], is_sql=False)):
                continue
            file = self._python_file(stage, table)
            if (python := self._python(file)) is not None:
                self._require_table(profile, file)
                on = profile.connection or connection
                yield PythonModel(stage.name, table, file, profile, on, _raw_upstreams(profile), python)
                continue
            # Teal passes over such an entry, but after a slip of the pen a model would run without its profile.
            unlisted = files.keys() - listed.keys()
            report = self.findings.error if nearest(table, unlisted, 0.8) else self.findings.warn
            missing = f"There is no file {MODELS}/{stage.name}/{table}.sql for this profile."
            report(listed[table].at("name"), missing + did_you_mean(table, unlisted))
        for table, file in files.items():
            if file.startswith(SEEDS):
                own = listed.get(table) or ModelProfile(places={"": Place(file)})
                if profile := self._enabled(stage, table, own, is_sql=False):
                    yield self._seed(stage, table, file, profile, connection)
                continue
            template, own = self._read(file, ModelProfile)
            if not (profile := self._enabled(stage, table, listed[table].over(own) if table in listed else own)):
                continue
            self.findings.errors += template.problems
            if profile.materialization == "raw" and table not in raw:
                self.findings.error(profile.at("materialization"), f"A raw asset is Python, declared in {PROFILE}.")
            upstreams = _raw_upstreams(profile) | dict(template.refs)
            kind = SQL_KINDS.get(profile.materialization, TableModel)
            yield kind(stage.name, table, file, profile, profile.connection or connection, upstreams, template)

    def _enabled(self, stage: Stage, table: str, own: ModelProfile, *, is_sql: bool = True) -> ModelProfile | None:
        """Return a model's whole profile, or None if it is left out."""
        profile = with_defaults(own, stage.defaults, is_sql=is_sql)
        if not profile.enabled:
            self.disabled[f"{stage.name}.{table}"] = profile
        return profile if profile.enabled else None

    def _python_file(self, stage: Stage, table: str) -> str:
        """Return where a model's Python file is, or else where it would be."""
        folder = f"{MODELS}/{stage.name}"
        files = self._python_files(folder).get(table, []) if stage.subfolders else []
        for twin in files[1:]:
            self.findings.error(Place(twin), f"This model has the same name as {files[0]}. Rename one.")
        return files[0] if files else f"{folder}/{table}.py"

    def _python_files(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._python_by_folder:
            found = self._python_by_folder[folder] = {}
            for parts, file in self._files(folder, ".py"):
                found.setdefault(parts[-1], []).append(file)
        return self._python_by_folder[folder]

    def _raw(self, stage: str, table: str, file: str, profile: ModelProfile, connection: str) -> Model:
        python = self._python(file)
        return RawModel(stage, table, file, profile, profile.connection or connection, _raw_upstreams(profile), python)

    def _python(self, file: str) -> str | None:
        # Path.exists raises for a name that is too long.
        if not os.path.exists(self.root / file):  # noqa: PTH110
            return None
        python = ""
        with self.findings.collecting():
            python = read_text(self.root, file)
            try:
                ast.parse(python, file)
            except SyntaxError as error:
                self.findings.error(Place(file, error.lineno or 1), f"Invalid Python: {error.msg}.")
        return python

    def _seed(self, stage: Stage, table: str, file: str, profile: ModelProfile, connection: str) -> Model:
        self._require_table(profile, file)
        # Only a listed seed has a name, and only a listed Python file is a model.
        if profile.name and os.path.exists(self.root / (twin := self._python_file(stage, table))):  # noqa: PTH110
            self.findings.error(Place(file), f"This seed has the same name as {twin}. Rename one.")
        return SeedModel(stage.name, table, file, profile, profile.connection or connection, _raw_upstreams(profile))

    def _require_table(self, profile: ModelProfile, file: str) -> None:
        if profile.materialization in ("view", "custom"):
            why = f"'materialization: {profile.materialization}' needs SQL. For {file}, write table or incremental."
            self.findings.error(profile.at("materialization"), why)

    def _read(self, file: str, schema: type[P]) -> tuple[Template, P]:
        text, block = "", Block(Place(file, 1))
        with self.findings.collecting():
            text = read_text(self.root, file)
            if not text.strip():
                self.findings.error(Place(file, 1), "The file is empty. Write its SQL, or remove it.")
        template = self.templates.parse(file, text)
        if template.profile:
            with self.findings.collecting():
                block = parse_yaml(template.profile, file, template.profile_line)
        return template, schema.read(block, self.findings) or schema(places={"": block.place})


def _raw_upstreams(profile: ModelProfile) -> dict[str, Place]:
    return {name: profile.at("raw_upstreams", name) for name in profile.raw_upstreams}
