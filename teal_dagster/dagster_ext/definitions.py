"""A project as Dagster definitions."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Mapping

import dagster as dg

from teal_dagster.dagster_ext.assets import AssetFactory
from teal_dagster.dagster_ext.executor import teal_executor
from teal_dagster.dagster_ext.io_managers import io_manager
from teal_dagster.dagster_ext.names import Names
from teal_dagster.dagster_ext.resources import duckdb_resource, run_resource
from teal_dagster.engine.raw import Executor
from teal_dagster.errors import UsageError, did_you_mean
from teal_dagster.project.loader import load_project
from teal_dagster.project.model import Check, Model, Project


def teal_definitions(
    project: str | os.PathLike[str] | Project, *, executors: Mapping[str, Executor] | None = None
) -> dg.Definitions:
    """Load a Teal project as assets, asset checks, IO managers and a job named after it.

    Args:
        project: The project's folder, or what `load_project` returned.
        executors: For raw assets by `stage.name`, a function to call in place of the one in the asset's file.

    Example:
        .. code-block:: python

            defs = teal_definitions(Path(__file__).parent)
    """
    if not isinstance(project, Project):
        project = load_project(project)
        for warning in project.warnings:
            logging.getLogger("teal_dagster").warning("%s", warning)
    raw = [name for name, model in project.models.items() if model.kind == "raw"]
    for name in (executors or {}).keys() - set(raw):
        raise UsageError(f"`executors` names '{name}', which is not a raw asset.{did_you_mean(name, raw)}")
    return definitions_for(AssetFactory(Names(project)), project.models.values(), project.checks, executors)


def definitions_for(
    factory: AssetFactory,
    models: Collection[Model],
    checks: Collection[Check],
    executors: Mapping[str, Executor] | None = None,
) -> dg.Definitions:
    """Define just these models and checks, and the main job over them."""
    names, project = factory.names, factory.project
    built, wanted = {model.name for model in models}, set(checks)
    defined = built | {check.model for check in checks if check.blocking}
    assets = [factory.asset(model) for name, model in project.models.items() if name in defined]
    asset_checks = [factory.asset_check(check) for check in checks if not check.blocking]
    read = {name for model in defined for name in project.models[model].upstreams}
    read |= {name for check in checks for name in check.reads}
    stored = [factory.spec(project.models[name]).replace_attributes(deps=[]) for name in sorted(read - defined)]
    selection: dg.AssetSelection = dg.AssetSelection.assets(*map(factory.key, sorted(built)))
    if defined != built or wanted != {check for check in project.checks if check.model in built}:
        selection = selection.without_checks() | dg.AssetSelection.checks(*map(factory.check_key, checks))
    resources = {names.run_resource: run_resource(project)}
    for name, connection in project.connections.items():
        resources[names.io_manager(name)] = io_manager(names.run_resource, name, factory.models_by_key, executors or {})
        if connection.type_name == "duckdb":
            resources[names.duckdb_resource(name)] = duckdb_resource(names.run_resource, name)
    return dg.Definitions(
        assets=[*assets, *stored],
        asset_checks=asset_checks,
        jobs=[dg.define_asset_job(names.job, selection, description=f"Builds and tests {project.name}.")],
        resources=resources,
        executor=teal_executor,
    )
