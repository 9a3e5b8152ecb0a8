"""Outside tables that profile.yaml declares. Each is a model that is read and tested, but never built."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from teal_dagster.project.model import Model
from teal_dagster.project.paths import PROFILE
from teal_dagster.project.profiles import ModelProfile, SourceProfile
from teal_dagster.templates.functions import SOURCE_PREFIX


@dataclass(frozen=True, eq=False)
class SourceModel(Model):
    kind, materializer = "source", ""
    is_built = False

    declared: SourceProfile

    @classmethod
    def of(cls, declared: SourceProfile, connection: str) -> SourceModel:
        shared = {key: getattr(declared, key) for key in ("description", "connection", "columns", "places")}
        schema, table = declared.name.split(".")
        profile = ModelProfile.model_construct(**shared)
        return cls(schema, table, PROFILE, profile, declared.connection or connection, {}, declared)

    @cached_property
    def name(self) -> str:
        return f"{SOURCE_PREFIX}{self.declared.name}"

    @property
    def reads(self) -> Collection[str]:
        return ()

    @property
    def code(self) -> Sequence[str]:
        return [""]
