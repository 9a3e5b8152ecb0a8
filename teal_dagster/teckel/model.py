"""A pipeline's output as a model of the project."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from teal_dagster.project.model import Model
from teal_dagster.teckel.document import Pipeline, PipelineOutput

_REMARKS = ("description", "tags", "meta", "owner")


@dataclass(frozen=True, eq=False)
class OutputModel(Model):
    kind, materializer = "output", "file"
    in_database = has_relation = False
    language = "yaml"

    pipeline: Pipeline
    output: PipelineOutput

    @property
    def reads(self) -> Collection[str]:
        return dict.fromkeys(node.model for node in self.pipeline.needed_for(self.output.source) if node.model)

    @property
    def code(self) -> Sequence[str]:
        parts = [*(node.fields for node in self.pipeline.needed_for(self.output.source)), self.output.fields]
        return [repr({key: value for key, value in one.block.items() if key not in _REMARKS}) for one in parts]

    @property
    def source(self) -> str:
        return self.pipeline.text

    @property
    def why_not_refreshed(self) -> str | None:
        return None if self.output.mode == "overwrite" else f"its mode is {self.output.mode}"
