"""A loaded project."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from teal_dagster.errors import Place, Problem, UsageError, did_you_mean
from teal_dagster.project.checks import Check
from teal_dagster.project.connections import ConfigFile, Connection
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Partitions
from teal_dagster.project.resolver import Resolver
from teal_dagster.project.triggers import Schedule, Sensor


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
    #: By name, each after its upstreams. The declared sources are among them.
    models: Mapping[str, Model]
    checks: tuple[Check, ...]
    warnings: tuple[Problem, ...]
    #: What `check` adds to the warnings.
    suggestions: tuple[Problem, ...]

    #: As `vars` declares them.
    variables: Mapping[str, object] = field(default_factory=dict)
    #: By model and by the name of the model or test, the models that its SQL names without `Ref`.
    named_by_hand: Mapping[tuple[str, str], Mapping[str, Place]] = field(default_factory=dict)
    #: The environment in which it is built, or "" for production.
    env: str = ""
    #: The models that the environment reads from production, once its databases have been asked.
    borrowed: frozenset[str] = frozenset()
    #: For each model, a digest of the code that the environment's table would be built from, its ancestors' included.
    ancestry: Mapping[str, str] = field(default_factory=dict)

    #: The models to be built of which the environment has no table from that code.
    outdated: frozenset[str] = frozenset()

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.connections, self.env, self.borrowed)

    @cached_property
    def production(self) -> Project:
        return replace(self, env="", borrowed=frozenset(), ancestry={}, outdated=frozenset()) if self.env else self

    @cached_property
    def built(self) -> Mapping[str, Model]:
        """The models without the sources."""
        return {name: model for name, model in self.models.items() if model.is_built}

    def may_build(self, model: Model) -> bool:
        """Code that can write anywhere could write to production."""
        return model.is_built and (not (self.env and model.may_write_anywhere) or model.profile.in_env)

    @property
    def nodes(self) -> list[Model | Check]:
        return [*self.models.values(), *self.checks]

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
