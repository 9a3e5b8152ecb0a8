"""Whose a stored thing is, so that two projects or config files never take each other's."""

from __future__ import annotations

import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from teal_dagster.engine.state.record import Record
from teal_dagster.project.handover import relays
from teal_dagster.project.model import Model, RawModel
from teal_dagster.project.project import Project


def home_connection(project: Project, model: Model) -> str:
    """Return the connection that holds a model's record. That of a Python asset or a source may be read-only."""
    if model.is_built and not isinstance(model, RawModel):
        return model.connection
    written = [one.connection for one in project.built.values() if one.in_database]
    if not (written or model.is_built):
        return project.connection
    return next((one for one in (model.connection, project.connection, *written) if one in written), model.connection)


def database_id(project: Project, connection: str, seen_from: str | None = None) -> str:
    """Return a digest of where a database is, or "" if its variables are unset.

    Seen from another file, a file keeps its digest when the two are moved together.
    """
    here = project.connections[connection].config.location(project.root)
    there = seen_from and project.connections[seen_from].config.location(project.root)
    place = os.path.relpath(here, there) if isinstance(here, Path) and isinstance(there, Path) else str(here)
    return place and hashlib.sha256(place.encode()).hexdigest()[:12]


def subscriber_key(project: Project, consumer: Model, producer: Model) -> str:
    """Name a consumer in its producer's database, which other projects and config files may use too."""
    database = database_id(project, home_connection(project, consumer), home_connection(project, producer))
    key = f"{consumer.name}@{database}"
    # Such a function stores nothing that says whose it is, and may write through any connection.
    if isinstance(consumer, RawModel) and consumer.name not in relays(project):
        key += f"/{project.name}/{os.path.relpath(project.root / project.config_file, project.root)}"
    return key


def new_record(project: Project, model: Model, **fields: Any) -> Record:
    """Return the record of a build that is under way."""
    relation = project.resolver.relation(model)
    return Record(
        materialization=model.kind,
        code_version=model.code_version,
        project=project.name,
        renamed_from=model.profile.renamed_from,
        stored_as=(relation.schema or "", relation.name),
        ancestry=project.ancestry.get(model.name, ""),
        built_at=datetime.now(UTC) if project.env else None,
        **fields,
    )
