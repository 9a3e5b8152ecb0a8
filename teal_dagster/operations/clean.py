"""Removes the files that `gen` wrote and nobody has edited."""

from __future__ import annotations

from pathlib import Path

from teal_dagster.loader.files import project_root
from teal_dagster.operations.authoring.generated import DEFINITIONS, DOCKERFILE, GRAPH, README


def clean(project_path: Path, *, docs: bool, definitions: bool, dockerfile: bool) -> list[str]:
    """Return what was done with each file."""
    root = project_root(project_path)
    asked = {README: docs, GRAPH: docs, DEFINITIONS: definitions, DOCKERFILE: dockerfile}
    return [line for file, wanted in asked.items() if wanted for line in file.remove(root)]
