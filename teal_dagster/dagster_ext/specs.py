"""The asset spec of each model, after the translator has had its say."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.names import Names, plain
from teal_dagster.dagster_ext.partitions import Calendar
from teal_dagster.dagster_ext.translator import AssetData, TealTranslator
from teal_dagster.engine.metadata.sources import as_external, external_sources
from teal_dagster.engine.results import ExternalSource
from teal_dagster.engine.run import remember_template_secrets
from teal_dagster.errors import UsageError
from teal_dagster.project.checks import Check
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import in_env
from teal_dagster.teckel.model import OutputModel

_FILES, _SOURCES = "files", "sources"
#: Hears how each project is named, while `probe` runs a definitions.py.
on_naming: ContextVar[Callable[[Names, TealTranslator | None], None] | None] = ContextVar("on_naming", default=None)


class Specs:
    def __init__(self, names: Names, translator: TealTranslator | None = None) -> None:
        if listener := on_naming.get():
            listener(names, translator)
        self.names, self.project, self.translator = names, names.project, translator
        self.calendar = Calendar(self.project.partitions) if self.project.partitions else None
        self._specs: dict[str, dg.AssetSpec] = {}
        remember_template_secrets(self.project)
        # A translated key is known only from the whole spec, which needs the upstreams' keys.
        self._default_keys = set(map(self._default_key, self.project.built.values()))
        for model in self.project.built.values() if translator else ():
            self.spec(model)
        self.models_by_key: dict[dg.AssetKey, str] = {}
        for name in self.project.built:
            if (other := self.models_by_key.setdefault(self.key(name), name)) != name:
                raise UsageError(f"The translator gives {other} and {name} one key, {self.key(name).to_user_string()}.")

    def key(self, name: str) -> dg.AssetKey:
        if name in self._specs:
            return self._specs[name].key
        model = self.project.models[name]
        return self._in_env(self._default_key(model)) if model.is_built else self.external_key(as_external(model))

    def _default_key(self, model: Model) -> dg.AssetKey:
        return dg.AssetKey([*self.names.prefix, model.stage, model.table])

    def _in_env(self, key: dg.AssetKey) -> dg.AssetKey:
        """Also after a translator, or an environment's runs would mark production's assets as built."""
        return dg.AssetKey([in_env(key.path[0], self.project.env), *key.path[1:]]) if self.project.env else key

    def check_key(self, check: Check) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.key(check.model), self.names.check(check))

    def external_key(self, source: ExternalSource) -> dg.AssetKey:
        """A table has no prefix, so that the asset which loads it can have its key."""
        parts = list(source.parts)
        if source.kind == "file":
            shared = "://" in source.name or source.name.startswith("/")
            parts = [
                *(() if shared else self.names.prefix),
                _FILES,
                *re.findall(r"[^/]+", source.name.replace("://", "/")),
            ]
        # A table in another database may have a model's name.
        spec = dg.AssetSpec(dg.AssetKey([_SOURCES, *parts] if dg.AssetKey(parts) in self._default_keys else parts))
        return self.translator.get_asset_spec(AssetData(spec, source=source)).key if self.translator else spec.key

    def spec(self, model: Model) -> dg.AssetSpec:
        if model.name not in self._specs:
            spec = self._default(model)
            if self.translator:
                spec = self.translator.get_asset_spec(AssetData(spec, model=model))
                # The order of building is not the translator's to drop.
                missing = {*map(self.key, model.upstreams)} - {dep.asset_key for dep in spec.deps}
                spec = spec.merge_attributes(deps=sorted(missing))
            if env := self.project.env:
                group = in_env(spec.group_name or "default", env)
                spec = spec.replace_attributes(key=self._in_env(spec.key), group_name=group, automation_condition=None)
            self._specs[model.name] = spec
        return self._specs[model.name]

    def _default(self, model: Model) -> dg.AssetSpec:
        profile, key = model.profile, self._default_key(model)
        deps = [*map(self.key, model.upstreams), *map(self.external_key, external_sources(self.project, model))]
        deps += map(dg.AssetKey.from_user_string, profile.asset_deps)
        return dg.AssetSpec(
            key,
            deps=[dep for dep in dict.fromkeys(deps) if dep != key],
            description=profile.description or None,
            group_name="_".join(map(plain, (*self.names.prefix, model.stage))),
            code_version=model.code_version,
            kinds=self._kinds(model),
            tags=dict.fromkeys(profile.tags, ""),
            owners=list(profile.owners),
            metadata=metadata.of_model(self.project, model),
            partitions_def=self.calendar.definition if self.calendar and profile.partition_by else None,
        )

    def _kinds(self, model: Model) -> set[str]:
        if model.in_database:
            return {self.project.connections[model.connection].type_name, model.kind}
        return {"duckdb", model.output.file.format} if isinstance(model, OutputModel) else {model.language}
