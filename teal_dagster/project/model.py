"""A loaded project."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from teal_dagster.errors import Place, Problem, UsageError, did_you_mean
from teal_dagster.project.connections import ConfigFile, Connection
from teal_dagster.project.partitions import Partitions
from teal_dagster.project.profiles import Kind, ModelProfile, Severity
from teal_dagster.project.triggers import Schedule, Sensor
from teal_dagster.templates import Template

if TYPE_CHECKING:
    from teal_dagster.teckel.document import Output, Pipeline

#: The DuckDB in memory on which a pipeline runs when it reads no DuckDB model.
FILES_CONNECTION = "_pipelines"
VALID_FROM, VALID_TO = "valid_from", "valid_to"


@dataclass(frozen=True)
class Index:
    name: str
    unique: bool
    fields: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Model:
    stage: str
    table: str
    file: str
    profile: ModelProfile
    connection: str
    template: Template
    #: The models that it waits for, each with the place that says so.
    upstreams: Mapping[str, Place]
    #: The text of a raw asset's file, if it has one.
    python: str | None = None
    #: For a pipeline's output.
    pipeline: Pipeline | None = None
    output: Output | None = None

    @cached_property
    def name(self) -> str:
        return f"{self.stage}.{self.table}"

    @property
    def kind(self) -> Kind | Literal["output"]:
        return "output" if self.output else self.profile.materialization

    @property
    def in_database(self) -> bool:
        """False for a Python asset and a pipeline's output, whose rows are in files."""
        return self.kind not in ("raw", "output")

    @property
    def appends(self) -> bool:
        return self.kind == "incremental" and self.profile.strategy == "append" and not self.profile.partition_by

    @property
    def adds_to_history(self) -> bool:
        """Whether IsIncremental() is true once it has rows."""
        return self.kind == "incremental" and self.profile.strategy != "scd2" and not self.profile.partition_by

    @property
    def scripts_own_table(self) -> bool:
        """Whether it is a script that keeps a table under its own name, which a full refresh does not empty."""
        return self.kind == "custom" and "this" in self.template.names

    def key_of(self, index: Index) -> str:
        """Name the key of the profile that asks for an index."""
        return "primary_key_fields" if index.name.endswith("_pkey") else "indexes"

    @property
    def refreshable(self) -> bool:
        """Whether a full refresh may discard its rows."""
        return self.profile.full_refresh and self.profile.strategy != "scd2"

    @property
    def reads(self) -> Collection[str]:
        """The upstreams whose rows it may use."""
        if self.pipeline and self.output:
            return dict.fromkeys(node.model for node in self.pipeline.needed_for(self.output.source) if node.model)
        return self.profile.raw_upstreams if self.kind == "raw" else self.template.refs

    @cached_property
    def indexes(self) -> Mapping[Index, Place]:
        """The primary key and the other indexes, under Teal's names for them."""
        profile = self.profile
        found = {Index(f"{self.table}_{i.name}_idx", i.unique, i.fields): i.at() for i in profile.indexes}
        if key := profile.primary_key_fields:
            key += (VALID_FROM,) * (profile.strategy == "scd2")
            found = {Index(f"{self.table}_pkey", True, key): profile.at("primary_key_fields")} | found
        return found if self.kind in ("table", "incremental") else {}

    @property
    def body(self) -> str:
        """The template without the profile in it."""
        return self.template.text.replace(self.template.profile or "", "", 1)

    @cached_property
    def code_version(self) -> str:
        """A digest of the SQL, the files it includes and the profile."""
        profile = self.profile.model_dump_json(exclude={"name"}, exclude_defaults=True)
        parts = [
            self.pipeline.resolved if self.pipeline else self.python or self.body,
            *self.template.included.values(),
            profile,
        ]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ColumnRule:
    column: str
    kind: str
    values: tuple[str, ...]
    parent: str
    parent_column: str


@dataclass(frozen=True, eq=False)
class Check:
    """A test on one model."""

    name: str
    model: str
    template: Template
    place: Place
    connection: str
    description: str
    severity: Severity
    #: Whether it runs inside the model's transaction, before the commit.
    blocking: bool
    #: The models that must be built before it runs, its own aside.
    waits_for: tuple[str, ...]
    #: For a test from `columns`, whose template is empty.
    rule: ColumnRule | None = None

    @property
    def reads(self) -> Collection[str]:
        if self.rule:
            return [self.model, *self.waits_for]
        return [*self.template.refs, *([self.model] if "this" in self.template.names else [])]


@dataclass(frozen=True, eq=False)
class Project:
    name: str
    root: Path
    config_file: str
    config: ConfigFile
    #: The default connection.
    connection: str
    schedules: tuple[Schedule, ...]
    sensors: tuple[Sensor, ...]
    partitions: Partitions | None
    connections: Mapping[str, Connection]
    #: By name, each after its upstreams.
    models: Mapping[str, Model]
    checks: tuple[Check, ...]
    warnings: tuple[Problem, ...]
    #: What works as it is, and which only `check` mentions.
    suggestions: tuple[Problem, ...]

    def find(self, name: str) -> Model | Check:
        """Return the model, or else the test, of that name."""
        named: dict[str, Model | Check] = {**{check.name: check for check in reversed(self.checks)}, **self.models}
        if name not in named:
            raise UsageError(f"No model or test is named '{name}'.{did_you_mean(name, named)}")
        return named[name]

    def model(self, name: str) -> Model:
        if name not in self.models:
            raise UsageError(f"No model is named '{name}'.{did_you_mean(name, self.models)}")
        return self.models[name]

    def same_database(self, first: str, second: str) -> bool:
        return self.connections[first].address == self.connections[second].address

    @cached_property
    def downstreams(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.models}
        for model in self.models.values():
            for upstream in model.upstreams:
                found.setdefault(upstream, []).append(model.name)
        return found

    @cached_property
    def checks_on(self) -> Mapping[str, list[Check]]:
        found: dict[str, list[Check]] = {name: [] for name in self.models}
        for check in self.checks:
            found[check.model].append(check)
        return found
