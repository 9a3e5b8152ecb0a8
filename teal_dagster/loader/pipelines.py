"""Each output of each pipeline as a model of the project."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from teal_dagster.loader.files import read_text
from teal_dagster.project.connections import FILES_CONNECTION, Connection
from teal_dagster.project.findings import Findings
from teal_dagster.project.model import Model
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.project.yaml_text import Block
from teal_dagster.teckel.compiler import Compiler, NoCatalog
from teal_dagster.teckel.document import Pipeline, read_pipeline
from teal_dagster.teckel.model import OutputModel


def load_pipeline(root: Path, file: str, variables: Mapping[str, str]) -> Pipeline:
    pipeline = read_pipeline(read_text(root, file), file, variables)
    Compiler(pipeline, str, NoCatalog()).validate(pipeline.nodes.values())
    return pipeline


def outputs_as_models(
    root: Path,
    file: str,
    models: Mapping[str, Model],
    connections: Mapping[str, Connection],
    findings: Findings,
) -> Iterator[Model]:
    pipeline = load_pipeline(root, file, {})
    for output in pipeline.outputs:
        reads = {node.model: node.fields.at("path") for node in pipeline.needed_for(output.source) if node.model}
        # Where it reads a DuckDB model, the query runs beside it, and nothing is copied.
        homes = (
            connections.get(models[name].connection) for name in reads if name in models and models[name].in_database
        )
        home = next((one.name for one in homes if one and one.type_name == "duckdb"), FILES_CONNECTION)
        block = Block(output.fields.place)
        for key in output.fields.block.keys() & {"description", "tags"}:
            block[key], block.places[key] = output.fields.block[key], output.fields.at(key)
        profile = ModelProfile.read(block, findings) or ModelProfile()
        yield OutputModel(Path(file).stem, output.name, file, profile, home, reads, pipeline, output)
