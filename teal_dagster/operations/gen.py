"""Writes a project's docs, definitions.py and Dockerfile."""

from __future__ import annotations

from collections.abc import Iterator

from teal_dagster.operations.authoring import schemas, texts
from teal_dagster.operations.authoring.generated import DEFINITIONS, DOCKERFILE, GRAPH, README
from teal_dagster.operations.explain import plan_of
from teal_dagster.project.project import Project


def generate(project: Project) -> Iterator[str]:
    """Yield what was done with each file."""
    plan = plan_of(project)
    for file, text in {
        README: texts.readme(project, plan),
        GRAPH: plan.mermaid(),
        DEFINITIONS: texts.definitions(project.config_file),
        DOCKERFILE: texts.dockerfile(project),
    }.items():
        yield file.write(project.root, text)
    yield from schemas.refresh(project.root)
