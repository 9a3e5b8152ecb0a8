"""A plan, and its forms as text, JSON and Mermaid."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Literal

from teal_dagster.errors import UsageError
from teal_dagster.project.graph import in_order

Format = Literal["text", "json", "mermaid"]


@dataclass(frozen=True)
class PlanInput:
    name: str
    format: str
    path: str


@dataclass(frozen=True)
class PlanTransformation:
    name: str
    operation: str
    upstreams: list[str]
    connection: str = ""
    #: For each upstream whose rows travel, what of them does.
    transfers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PlanOutput:
    name: str
    source: str
    format: str
    mode: str
    path: str


@dataclass(frozen=True)
class PlanTest:
    name: str
    model: str
    severity: str
    blocking: bool


@dataclass
class Plan:
    inputs: list[PlanInput] = field(default_factory=list)
    transformations: list[PlanTransformation] = field(default_factory=list)
    outputs: list[PlanOutput] = field(default_factory=list)
    tests: list[PlanTest] = field(default_factory=list)

    @property
    def edges(self) -> dict[str, list[str]]:
        edges: dict[str, list[str]] = {one.name: [one.path] * (one.format == "teal") for one in self.inputs}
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


def _transformation_line(step: PlanTransformation) -> str:
    line = f"[{step.name}] {step.operation}"
    line += f" (from: {', '.join(step.upstreams)})" if step.upstreams else ""
    line += f" connection={step.connection}" if step.connection else ""
    return line + "".join(f", transfer={name} ({what})" for name, what in step.transfers.items())


def _label(name: str) -> str:
    return re.sub(r"[^\w ./*:-]", lambda found: f"#{ord(found[0])};", name)
