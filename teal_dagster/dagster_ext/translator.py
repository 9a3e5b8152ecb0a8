"""The one place where users adjust how a project appears in Dagster."""

from __future__ import annotations

from dataclasses import dataclass

import dagster as dg

from teal_dagster.engine.results import ExternalSource
from teal_dagster.project.model import Model


@dataclass(frozen=True)
class AssetData:
    """A model, or else a file or outside table that one reads, with the spec that it gets by default."""

    spec: dg.AssetSpec
    model: Model | None = None
    source: ExternalSource | None = None


class TealTranslator:
    """Subclass it to change keys, groups, automation conditions or freshness.

    Example:
        .. code-block:: python

            class Eager(TealTranslator):
                def get_asset_spec(self, data):
                    return data.spec.replace_attributes(automation_condition=dg.AutomationCondition.eager())
    """

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """Return the spec of `data.model`, or of `data.source`, of which only the key is used.

        A changed key is followed by everything that depends on it.
        """
        return data.spec
