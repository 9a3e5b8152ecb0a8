"""A project as Dagster definitions."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection

import dagster as dg

from teal_dagster.dagster_ext.assets import AssetFactory
from teal_dagster.dagster_ext.executor import teal_executor
from teal_dagster.dagster_ext.io_managers import io_manager
from teal_dagster.dagster_ext.names import Names
from teal_dagster.dagster_ext.resources import run_resource
from teal_dagster.project.loader import load_project
from teal_dagster.project.model import Check, Model, Project


def teal_definitions(project: str | os.PathLike[str] | Project) -> dg.Definitions:
    """Load a Teal project as assets, asset checks, IO managers and a job named after it.

    Args:
        project: The project's folder, or what `load_project` returned.

    Example:
        .. code-block:: python

            defs = teal_definitions(Path(__file__).parent)
    """
    if not isinstance(project, Project):
        project = load_project(project)
        for warning in project.warnings:
            logging.getLogger("teal_dagster").warning("%s", warning)
    return definitions_for(AssetFactory(Names(project)), project.models.values(), project.checks)


def definitions_for(factory: AssetFactory, models: Collection[Model], checks: Collection[Check]) -> dg.Definitions:
    """Define just these models and checks, and the main job over them."""
    names, project = factory.names, factory.project
    assets = [factory.asset(model) for model in models]
    asset_checks = [factory.asset_check(check) for check in checks]
    selection: dg.AssetSelection = dg.AssetSelection.assets(*(factory.key(model.name) for model in models))
    if not models or any(project.models[check.model] not in models for check in checks):
        selection |= dg.AssetSelection.checks(*map(factory.check_key, checks))
    resources = {names.io_manager(name): io_manager(names, name) for name in project.connections}
    return dg.Definitions(
        assets=assets,
        asset_checks=asset_checks,
        jobs=[dg.define_asset_job(names.job, selection, description=f"Builds and tests {project.name}.")],
        resources={names.run_resource: run_resource(project), **resources},
        executor=teal_executor,
    )
