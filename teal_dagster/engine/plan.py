"""What a run would do, worked out with no database."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import PurePosixPath
from typing import Literal

from teal_dagster.engine.reading import External, externals
from teal_dagster.engine.run import remember_template_secrets
from teal_dagster.errors import UsageError
from teal_dagster.project import selection
from teal_dagster.project.graph import in_order
from teal_dagster.project.handover import handovers
from teal_dagster.project.loader import load_project
from teal_dagster.project.model import Model, Project

Format = Literal["text", "json", "mermaid"]


@dataclass(frozen=True)
class Input:
    name: str
    format: str
    path: str


@dataclass(frozen=True)
class Transformation:
    name: str
    operation: str
    upstreams: list[str]
    connection: str = ""
    #: For each upstream whose rows travel, what of them does.
    transfers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    name: str
    source: str
    format: str
    mode: str
    path: str


@dataclass(frozen=True)
class Test:
    name: str
    model: str
    severity: str
    blocking: bool


@dataclass
class Plan:
    inputs: list[Input] = field(default_factory=list)
    transformations: list[Transformation] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)

    @property
    def edges(self) -> dict[str, list[str]]:
        edges: dict[str, list[str]] = {one.name: [] for one in self.inputs}
        edges |= {one.name: one.upstreams for one in self.transformations}
        return edges | {one.name: [one.source] for one in self.outputs if one.name not in edges}

    @property
    def waves(self) -> list[list[str]]:
        """Each wave needs only those before it."""
        edges, depth, waves = self.edges, dict[str, int](), list[list[str]]()
        for name in in_order(edges)[0]:
            depth[name] = max((depth[other] + 1 for other in edges[name] if other in depth), default=0)
            waves += [[]] if depth[name] == len(waves) else []
            waves[depth[name]].append(name)
        return waves

    def show(self, format: Format) -> str:
        shapes = {"text": self.text, "json": self.json, "mermaid": self.mermaid}
        if format not in shapes:
            raise UsageError(f"The format must be one of {', '.join(shapes)}, not '{format}'.")
        return shapes[format]()

    def json(self) -> str:
        return json.dumps({**asdict(self), "waves": self.waves}, indent=2)

    def text(self) -> str:
        sections = {
            "Inputs": [f"[{one.name}] format={one.format}, path={one.path}" for one in self.inputs],
            "Transformations": list(map(_transformation_line, self.transformations)),
            "Outputs": [
                f"[{one.name}] from={one.source}, format={one.format}, mode={one.mode}, path={one.path}"
                for one in self.outputs
            ],
        }
        if self.tests:
            sections["Tests"] = [
                f"[{one.name}] on={one.model}, {'blocking' if one.blocking else one.severity}" for one in self.tests
            ]
        parts = ["\n  ".join([f"--- {title} ---", *lines]) for title, lines in sections.items()]
        total = ", ".join(f"{len(lines)} {title.lower()}" for title, lines in sections.items())
        waves = [f"Wave {number}: {', '.join(names)}" for number, names in enumerate(self.waves)]
        return "\n\n".join([*parts, "\n  ".join([f"Total: {total}\nExecution waves: {len(waves)}", *waves])])

    def mermaid(self) -> str:
        edges = self.edges
        ids = {name: f"n{number}" for number, name in enumerate(dict.fromkeys([*edges, *chain(*edges.values())]))}
        steps = {one.name: one for one in self.transformations}
        lines = ["flowchart LR"]
        for name, node in ids.items():
            label = (
                f'["{_label(name)}<br/>{steps[name].operation.lower()}"]' if name in steps else f'[("{_label(name)}")]'
            )
            lines.append(f"    {node}{label}")
        for name, upstreams in edges.items():
            transfers = steps[name].transfers if name in steps else {}
            for other in upstreams:
                arrow = f"-. {transfers[other]} .->" if other in transfers else "-->"
                lines.append(f"    {ids[other]} {arrow} {ids[name]}")
        return "\n".join(lines)


def _transformation_line(step: Transformation) -> str:
    line = f"[{step.name}] {step.operation}"
    line += f" (from: {', '.join(step.upstreams)})" if step.upstreams else ""
    line += f" connection={step.connection}" if step.connection else ""
    return line + "".join(f", transfer={name} ({what})" for name, what in step.transfers.items())


def _label(name: str) -> str:
    return re.sub(r"[^\w ./*:-]", lambda found: f"#{ord(found[0])};", name)


def plan_of(project: Project, chosen: Collection[str] | None = None) -> Plan:
    remember_template_secrets(project)
    chosen = project.models if chosen is None else chosen
    plan, inputs = Plan(), dict[External, None]()
    for model in (model for name, model in project.models.items() if name in chosen):
        sources = externals(project, model)
        inputs |= dict.fromkeys(sources)
        upstreams = [*model.upstreams, *(source.name for source in sources)]
        transfers = {name: how.value for name, how in handovers(project, model).items()}
        plan.transformations.append(
            Transformation(model.name, model.kind.upper(), upstreams, model.connection, transfers)
        )
        if not any(name in chosen for name in project.downstreams[model.name]):
            stored_in = "python" if model.kind == "raw" else project.connections[model.connection].type_name
            plan.outputs.append(Output(model.name, model.name, stored_in, _write_mode(model), model.name))
        plan.tests += [Test(one.name, one.model, one.severity, one.blocking) for one in project.checks_on[model.name]]
    plan.inputs += [Input(source.name, _format(source), source.name) for source in inputs]
    return plan


def _format(source: External) -> str:
    suffixes = [suffix for suffix in PurePosixPath(source.name).suffixes if suffix not in (".gz", ".zst")]
    return suffixes[-1][1:].lower() if source.kind == "file" and suffixes else source.kind


def _write_mode(model: Model) -> str:
    if model.kind != "incremental":
        return {"view": "View", "custom": "Script"}.get(model.kind, "Overwrite")
    return "ReplaceWindow" if model.profile.partition_by else model.profile.strategy.capitalize()


def explain(project: str | os.PathLike[str] | Project, *, select: Iterable[str] = (), format: Format = "text") -> str:
    """Describe what a run would do. Opens no database.

    Args:
        project: The project's folder, or what `load_project` returned.
        select: Selections of models; all by default.
        format: "text", "json" or "mermaid".
    """
    project = project if isinstance(project, Project) else load_project(project)
    return plan_of(
        project, selection.select(project, [select] if isinstance(select, str) else [*select] or ["*"])
    ).show(format)
