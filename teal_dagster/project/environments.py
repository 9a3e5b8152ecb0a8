"""The rules for an environment's name."""

from __future__ import annotations

import re
from dataclasses import replace

from teal_dagster.errors import UsageError
from teal_dagster.project.project import Project

ENV_VARIABLE = "TEAL_ENV"
_NAME = re.compile(r"[a-z][a-z0-9_]{0,23}")


def is_env_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def checked_env_name(name: str) -> str:
    if not is_env_name(name):
        raise UsageError(
            f"'{name}' cannot name an environment. Write a lower-case letter, then up to 23 more, digits or '_'."
        )
    return name


def in_environment(project: Project, name: str | None) -> Project:
    """Return the project as that environment builds it. With None, it stays as it is."""
    if name is None:
        return project
    placed = replace(project.production, env=checked_env_name(name))
    stages = {model.stage.lower() for model in project.models.values()}
    for model in (model for model in project.built.values() if model.has_relation):
        connection, (schema, table) = project.connections[model.connection], placed.resolver.parts(model)
        problem = connection.backend.name_problem(connection.config, schema, table)
        if schema.lower() in stages:
            problem = "That is a stage of the project."
        elif not connection.backend.stored_name(schema).endswith(f"__{name}"):
            problem = "The database would cut that name short."
        if problem:
            raise UsageError(f"The environment '{name}' would store {model.name} in {schema}. {problem}")
    return placed
