"""The files and outside tables that models read, as assets that give way to any other with the same key.

Dagster hides the stub that it makes for an undeclared dependency, and refuses two declarations of one key. So a
source is declared late: when Dagster binds resources to the merged definitions, and all their keys are known.
"""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.names import plain
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.metadata.sources import as_external, external_sources
from teal_dagster.engine.results import ExternalSource
from teal_dagster.project.model import Model


def source_specs(specs: Specs) -> list[dg.AssetSpec]:
    """One for each key: tables of one name in two databases share theirs."""
    sources: dict[dg.AssetKey, ExternalSource] = {}
    readers = defaultdict[dg.AssetKey, list[Model]](list)
    for model in specs.project.models.values():
        for source in external_sources(specs.project, model) if model.is_built else [as_external(model)]:
            sources.setdefault(key := specs.external_key(source), source)
            readers[key].append(model)
    return [_spec(specs, key, source, readers[key]) for key, source in sources.items()]


def _spec(specs: Specs, key: dg.AssetKey, source: ExternalSource, readers: Sequence[Model]) -> dg.AssetSpec:
    name = metadata.as_text(source.name)
    declared = (model.profile.description for model in readers if not model.is_built)
    if source.kind == "file":
        about = f"The file{'s' * bool(re.search(r'[*?[]', source.name))} {name}"
        kinds = {"file"}
    else:
        connections = sorted({model.connection for model in readers})
        about = f"The table {name} on the connection {' and '.join(map(metadata.as_text, connections))}"
        kinds = {"table", specs.project.connections[connections[0]].type_name}
    return dg.AssetSpec(
        key,
        description=next(declared, "") or f"{about}, which this project reads and does not build.",
        group_name="_".join(map(plain, (*specs.names.prefix, "sources"))),
        kinds=kinds,
        metadata={"dagster/uri": source.name} if source.kind == "file" else {},
    )


class Sources(dg.AssetsDefinition):
    """Holds no asset until resources are bound, and then the sources whose keys are still free."""

    def __init__(self, offered: Iterable[dg.AssetSpec]) -> None:
        super().__init__(specs=[])
        self.offered = list(offered)

    def map_asset_specs(self, fn: Callable[[dg.AssetSpec], dg.AssetSpec]) -> dg.AssetsDefinition:
        return Sources(map(fn, self.offered))

    def with_resources(self, resource_defs: Mapping[str, dg.ResourceDefinition]) -> dg.AssetsDefinition:
        taken = self._taken(_bound_together())
        free = [spec for spec in self.offered if taken is not None and spec.key not in taken]
        return dg.AssetsDefinition(specs=free)

    def _taken(self, neighbours: Sequence[object]) -> set[dg.AssetKey] | None:
        """None if that cannot be known. The sources then stay Dagster's stubs, which clash with nothing."""
        taken: set[dg.AssetKey] = set()
        is_listed = False
        for other in neighbours:
            if isinstance(other, Sources):
                # Of two projects that read one table, the first declares it.
                is_listed |= other is self
                taken.update(() if is_listed else (spec.key for spec in other.offered))
            elif isinstance(other, dg.AssetsDefinition):
                taken.update(other.keys)
            elif isinstance(other, dg.SourceAsset):
                taken.add(other.key)
            else:
                return None
        return taken if is_listed else None


def _bound_together() -> list[Any]:
    """Return the assets of the `Definitions` that are being resolved. Dagster passes them to no hook."""
    frame = inspect.currentframe()
    assets: list[Any] = []
    while frame:
        if frame.f_code is inspect.unwrap(dg.with_resources).__code__:
            assets = assets or list(frame.f_locals.get("definitions", ()))
        elif assets and isinstance(definitions := frame.f_locals.get("self"), dg.Definitions):
            # An asset may also come in as the target of a schedule or a sensor.
            targets = [getattr(one, "target", None) for one in definitions.schedules or ()]
            targets += [target for one in definitions.sensors or () for target in one.targets]
            return [*assets, *(asset for target in targets for asset in getattr(target, "assets_defs", ()))]
        frame = frame.f_back
    return []
