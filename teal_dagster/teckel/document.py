"""A pipeline's inputs, transformations and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from teal_dagster.errors import Place, did_you_mean
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import in_order, reach
from teal_dagster.project.yaml_text import Block, Items
from teal_dagster.teckel.fields import Fields, coded
from teal_dagster.teckel.files import FORMATS, DataFile
from teal_dagster.teckel.operations import OPERATIONS, REFUSED, Operation
from teal_dagster.teckel.variables import parse_with_variables

MODES = ("error", "overwrite", "append", "ignore")
_REFERENCE_KEYS = ("from", "left", "right", "sources", "views", "current", "incoming", "target", "source")


@dataclass(frozen=True, eq=False)
class Node:
    """An input or a transformation."""

    name: str
    fields: Fields
    upstreams: Mapping[str, Place] = field(default_factory=dict)
    operation: Operation | None = None
    file: DataFile | None = None
    #: For an input with `format: teal`.
    model: str = ""


@dataclass(frozen=True, eq=False)
class PipelineOutput:
    name: str
    source: str
    fields: Fields
    file: DataFile
    mode: str


@dataclass(frozen=True, eq=False)
class Pipeline:
    text: str
    #: The document with its variables filled in.
    resolved: str
    #: Each after its upstreams.
    nodes: Mapping[str, Node]
    outputs: tuple[PipelineOutput, ...]

    def needed_for(self, name: str) -> list[Node]:
        names = reach([name], lambda one: self.nodes[one].upstreams)
        return [node for node in self.nodes.values() if node.name in names]


def read_pipeline(text: str, file: str, variables: Mapping[str, str]) -> Pipeline:
    """Raise a ProjectError with all that is wrong in the document."""
    findings = Findings()
    block = parse_with_variables(text, file, variables, findings)
    findings.raise_errors()
    top = Fields(block, block.place)
    if block.get("version", "3.0") != "3.0":
        findings.error(top.at("version"), 'E-VERSION-001: Write `version: "3.0"`, or no version.')
    for key in block.keys() - {"version", "input", "transformation", "output"}:
        if not key.startswith("x-"):
            hint = did_you_mean(key, ("input", "transformation", "output"))
            findings.error(top.at(key), f"E-X-KEY: The section '{key}' is not supported.{hint}")

    nodes, declared = _read_nodes(top, findings)
    outputs, seen = [], Counter[str]()
    for entry in _entries(top, "output", findings):
        with findings.collecting():
            fields = Fields(
                entry.block, entry.place, ("name", "format", "path", "mode", "options", "description", "tags")
            )
            source = fields.name("name")
            seen[source.lower()] += 1
            name = source if seen[source.lower()] == 1 else f"{source}_{seen[source.lower()]}"
            mode = fields.choice("mode", MODES, "error", "E-MODE-001")
            outputs.append(PipelineOutput(name, source, fields, DataFile.of(fields, writing=True), mode))
    references = [pair for node in nodes.values() for pair in node.upstreams.items()]
    for name, place in [*references, *((output.source, output.fields.at("name")) for output in outputs)]:
        if name not in declared:
            findings.error(
                place, f"E-REF-001: No input or transformation is named '{name}'.{did_you_mean(name, declared)}"
            )
    order, cycles = in_order({name: node.upstreams for name, node in nodes.items()})
    for cycle in cycles:
        findings.error(
            nodes[cycle[0]].upstreams[cycle[1]], f"E-CYCLE-001: {' -> '.join(cycle)}. Remove one of the links."
        )
    findings.raise_errors()
    return Pipeline(text, repr(block), {name: nodes[name] for name in order}, tuple(outputs))


def _entries(top: Fields, key: str, findings: Findings) -> list[Fields]:
    with findings.collecting():
        return [Fields(item, place) for item, place in top.items(key, optional=key == "transformation")]
    return []


def _read_nodes(top: Fields, findings: Findings) -> tuple[dict[str, Node], set[str]]:
    """Also return every name that was declared, so that one bad entry is one mistake."""
    nodes: dict[str, Node] = {}
    declared: set[str] = set()
    for key, read in (("input", _input), ("transformation", _transformation)):
        for entry in _entries(top, key, findings):
            with findings.collecting():
                if "split" not in entry:
                    declared.add(entry.name("name"))
                for node in read(entry):
                    if nodes.setdefault(node.name, node) is not node:
                        raise entry.error(
                            "name",
                            "E-NAME-001",
                            f"The name '{node.name}' is taken, at {nodes[node.name].fields.place}.",
                        )
                    declared.add(node.name)
    return nodes, declared


def _input(entry: Fields) -> Iterator[Node]:
    is_model = entry.choice("format", (*FORMATS, "teal"), code="E-FMT-001") == "teal"
    fields = Fields(entry.block, entry.place, ["name", "format", "path", "description", *["options"] * (not is_model)])
    if is_model:
        yield Node(fields.name("name"), fields, model=fields.text("path"))
    else:
        yield Node(fields.name("name"), fields, file=DataFile.of(fields, writing=False))


def _transformation(entry: Fields) -> Iterator[Node]:
    keys = [key for key in entry.block if key not in ("name", "description") and not key.startswith("x-")]
    for key in keys:
        if key in REFUSED:
            raise entry.error(key, "E-X-OP", f"The transformation '{key}' is not supported: {REFUSED[key]}.")
        if key not in OPERATIONS:
            raise entry.error(key, "E-OP-002", f"There is no transformation '{key}'.{did_you_mean(key, OPERATIONS)}")
    if len(keys) != 1:
        raise coded(entry.place, "E-OP-001", f"A transformation has exactly one operation, and this has {len(keys)}.")
    operation = OPERATIONS[keys[0]]
    fields = Fields(entry.block[keys[0]], entry.at(keys[0]), operation.keys)
    upstreams = dict(pair for key in _REFERENCE_KEYS if key in operation.keys for pair in _references(fields, key))
    for name in (fields.name("pass"), fields.name("fail")) if keys == ["split"] else (entry.name("name"),):
        yield Node(name, fields, upstreams, operation)


def _references(fields: Fields, key: str) -> Iterator[tuple[str, Place]]:
    many = isinstance(fields.value(key), Items)
    for item, place in fields.items(key) if many else [(fields.value(key), fields.at(key))]:
        yield Fields(item, place).name("name") if isinstance(item, Block) else Fields.checked_name(item, place), place
