"""What `gen` writes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from teal_dagster.loader.load import DEFAULT_CONFIG
from teal_dagster.operations.plan import Plan
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.secrets import mask


def definitions(config_file: str, folder: str = "Path(__file__).parent") -> str:
    imports, project = "teal_definitions", folder
    if config_file != DEFAULT_CONFIG:
        imports, project = f"load_project, {imports}", f"load_project({folder}, config_file={config_file!r})"
    return f"from pathlib import Path\n\nfrom teal_dagster import {imports}\n\ndefs = teal_definitions({project})\n"


def dockerfile(project: Project) -> str:
    config = [] if project.config_file == DEFAULT_CONFIG else ["--config-file", project.config_file]
    return f"""\
FROM python:3.12-slim
RUN useradd --create-home --uid 1000 teal
WORKDIR /app
COPY --chown=teal . .

# Put teal-dagster's wheel in this folder, or pass another source: --build-arg TEAL_DAGSTER=<URL of an archive>
ARG TEAL_DAGSTER=./teal_dagster-*.whl
RUN pip install --no-cache-dir $TEAL_DAGSTER && chown teal /app

USER teal
ENTRYPOINT {json.dumps(["teal-dagster", "run", "--ephemeral", *config])}
"""


def readme(project: Project, plan: Plan) -> str:
    parts = [f"# {_text(project.name)}", f"```mermaid\n{plan.mermaid()}\n```"]
    for stage in dict.fromkeys(model.stage for model in project.models.values()):
        parts.append(f"## {_text(stage)}")
        parts += (
            part for model in project.models.values() if model.stage == stage for part in _section(project, model)
        )
    return "\n\n".join(parts) + "\n"


def _section(project: Project, model: Model) -> Iterator[str]:
    profile = model.profile
    yield f"### {_text(model.name)}"
    if profile.description:
        yield mask(profile.description.strip())
    facts = {
        "Kind": [model.kind if profile.strategy == "append" else f"{model.kind} ({profile.strategy})"],
        "Connection": [model.connection],
        "File": [model.file],
        "After": list(model.upstreams),
        "Key": list(profile.primary_key_fields),
        "Owners": list(profile.owners),
        "Tests": [check.name for check in project.checks_on[model.name]],
    }
    yield "\n".join(f"- {name}: {_text(', '.join(values))}" for name, values in facts.items() if values)
    if profile.columns:
        rows = (f"| {_text(column.name)} | {_cell(column.description)} |" for column in profile.columns)
        yield "\n".join(["| Column | Description |", "|---|---|", *rows])


def _text(name: str) -> str:
    """Keep a name from being read as Markdown or HTML. An underscore inside a word means nothing there."""
    return re.sub(r"[\\`*\[\]<>|&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.split()))


def _cell(markdown: str) -> str:
    return " ".join(mask(markdown).split()).replace("|", "\\|")
