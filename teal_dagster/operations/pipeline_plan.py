"""A pipeline's part of a plan, in Teckel's own terms."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from teal_dagster.operations.plan import Plan, PlanInput, PlanOutput, PlanTransformation
from teal_dagster.secrets import mask_path

if TYPE_CHECKING:
    from teal_dagster.teckel import document


def add_pipeline(
    plan: Plan,
    pipeline: document.Pipeline,
    outputs: Mapping[str, document.PipelineOutput],
    prefix: str,
    taken: Collection[str],
) -> None:
    """`outputs` are by their names in the plan. A node whose name is `taken` by another pipeline gets the prefix."""
    needed = {node for output in outputs.values() for node in pipeline.needed_for(output.source)}
    names = {name: f"{prefix}/{name}" if name in taken else name for name in pipeline.nodes}
    for node in (node for node in pipeline.nodes.values() if node in needed):
        if node.operation:
            plan.transformations.append(
                PlanTransformation(names[node.name], node.operation.label, [names[one] for one in node.upstreams])
            )
        else:
            kind, path = (node.file.format, node.file.path) if node.file else ("teal", node.model)
            plan.inputs.append(PlanInput(names[node.name], kind, mask_path(path)))
    for name, output in outputs.items():
        plan.outputs.append(
            PlanOutput(
                name, names[output.source], output.file.format, output.mode.capitalize(), mask_path(output.file.path)
            )
        )
