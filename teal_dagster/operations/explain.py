"""What a run would do, worked out with no database."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from teal_dagster.engine.metadata.sources import external_sources
from teal_dagster.engine.results import ExternalSource
from teal_dagster.engine.run import remember_template_secrets
from teal_dagster.loader.load import load_project
from teal_dagster.operations.pipeline_plan import add_pipeline
from teal_dagster.operations.plan import Format, Plan, PlanInput, PlanOutput, PlanTest, PlanTransformation
from teal_dagster.project import selection
from teal_dagster.project.handover import handovers
from teal_dagster.project.project import Project
from teal_dagster.teckel.model import OutputModel


def plan_of(project: Project, chosen: Collection[str] | None = None) -> Plan:
    remember_template_secrets(project)
    chosen = project.models if chosen is None else chosen
    plan, inputs = Plan(), dict[ExternalSource, None]()
    pipelines: dict[Any, tuple[str, dict[str, Any]]] = {}
    for model in (model for name, model in project.models.items() if name in chosen):
        plan.tests += [
            PlanTest(one.name, one.model, one.severity, one.blocking) for one in project.checks_on[model.name]
        ]
        if not model.is_built:
            plan.inputs.append(PlanInput(model.name, "table", str(project.resolver.relation(model))))
            continue
        if isinstance(model, OutputModel):
            pipelines.setdefault(model.pipeline, (model.stage, {}))[1][model.name] = model.output
            continue
        sources = external_sources(project, model)
        inputs |= dict.fromkeys(sources)
        upstreams = [*model.upstreams, *(source.name for source in sources)]
        transfers = {name: how.value for name, how in handovers(project, model).items()}
        plan.transformations.append(
            PlanTransformation(model.name, model.kind.upper(), upstreams, model.connection, transfers)
        )
        if not any(name in chosen for name in project.downstreams[model.name]):
            stored_in = project.connections[model.connection].type_name if model.in_database else model.language
            plan.outputs.append(PlanOutput(model.name, model.name, stored_in, model.write_mode, model.name))
    plan.inputs += [PlanInput(source.name, _format(source), source.name) for source in inputs]
    for pipeline, (name, outputs) in pipelines.items():
        add_pipeline(plan, pipeline, outputs, name, taken=plan.edges)
    return plan


def _format(source: ExternalSource) -> str:
    suffixes = [suffix for suffix in PurePosixPath(source.name).suffixes if suffix not in (".gz", ".zst")]
    return suffixes[-1][1:].lower() if source.kind == "file" and suffixes else source.kind


def explain(
    project: str | os.PathLike[str] | Project,
    *,
    select: Iterable[str] = (),
    format: Format = "text",
    variables: Mapping[str, str] | None = None,
) -> str:
    """Describe what a run would do. Opens no database.

    Args:
        project: The project's folder, what `load_project` returned, or the file of one pipeline.
        select: Selections of models; all by default.
        format: "text", "json" or "mermaid".
        variables: For a pipeline's file, values that come before those of the environment.
    """
    if not isinstance(project, Project) and (file := Path(project)).is_file():
        from teal_dagster.loader.pipelines import load_pipeline

        plan, pipeline = Plan(), load_pipeline(file.parent, file.name, variables or {})
        add_pipeline(plan, pipeline, {output.name: output for output in pipeline.outputs}, file.stem, ())
        return plan.show(format)
    project = project if isinstance(project, Project) else load_project(project)
    return plan_of(
        project, selection.select(project, [select] if isinstance(select, str) else [*select] or ["*"])
    ).show(format)
