"""A project as Dagster definitions."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import automation
from teal_dagster.dagster_ext.assets import AssetFactory
from teal_dagster.dagster_ext.executor import teal_executor
from teal_dagster.dagster_ext.garbage import fewer_collections
from teal_dagster.dagster_ext.io_managers import io_manager
from teal_dagster.dagster_ext.names import Names
from teal_dagster.dagster_ext.resources import duckdb_resource, run_resource
from teal_dagster.dagster_ext.sources import Sources, source_specs
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.dagster_ext.translator import TealTranslator
from teal_dagster.engine.user_code import Executor
from teal_dagster.errors import UsageError, did_you_mean
from teal_dagster.loader.load import load_project
from teal_dagster.operations.explain import plan_of
from teal_dagster.project.checks import Check
from teal_dagster.project.environments import ENV_VARIABLE, in_environment
from teal_dagster.project.model import Model, RawModel
from teal_dagster.project.project import Project
from teal_dagster.project.selection import checks_for


@fewer_collections()
def teal_definitions(
    project: str | os.PathLike[str] | Project,
    *,
    executors: Mapping[str, Executor] | None = None,
    translator: TealTranslator | None = None,
    key_prefix: str | Sequence[str] | None = None,
    executor: dg.ExecutorDefinition | None = teal_executor,
    env: str | None = None,
) -> dg.Definitions:
    """Load a Teal project as assets, asset checks, IO managers, jobs, schedules and sensors.

    Args:
        project: The project's folder, or what `load_project` returned.
        executors: For raw assets by `stage.name`, a function to call in place of the one in the asset's file.
        translator: Adjusts each asset's spec.
        key_prefix: Goes before each key and name, so that two projects can share a code location.
        executor: Runs the steps. With None, that is left to the definitions that these are merged with.
        env: The environment to build in. By default that in the variable TEAL_ENV, or else production.

    Example:
        .. code-block:: python

            defs = teal_definitions(Path(__file__).parent)
    """
    if not isinstance(project, Project):
        project = load_project(project)
    project = in_environment(project, env if env is not None else os.environ.get(ENV_VARIABLE) or None)
    for warning in project.warnings:
        logging.getLogger("teal_dagster").warning("%s", warning)
    raw = [name for name, model in project.models.items() if isinstance(model, RawModel)]
    for name in (executors or {}).keys() - set(raw):
        raise UsageError(f"`executors` names '{name}', which is not a raw asset.{did_you_mean(name, raw)}")

    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix or ()
    specs = Specs(Names(project, tuple(filter(None, prefix))), translator)
    models = [model for model in project.models.values() if project.may_build(model)]
    checks = checks_for(project, {model.name for model in models} | (project.models.keys() - project.built.keys()))
    tests = dg.AssetSelection.checks(*map(specs.check_key, checks))
    tests_job = dg.define_asset_job(specs.names.tests_job, tests, description="Runs the tests on the stored rows.")
    more = dg.Definitions(
        assets=[Sources(sources)] if (sources := source_specs(specs)) else [],
        jobs=[tests_job] if checks else [],
        schedules=[automation.schedule(specs, entry) for entry in project.schedules],
        sensors=[automation.sensor(specs, entry) for entry in project.sensors],
    )
    plan = {"teal/plan": plan_of(project).text()}
    main = definitions_for(specs, models, checks, executors, plan, executor)
    return dg.Definitions.merge(main, more)


def definitions_for(
    specs: Specs,
    models: Collection[Model],
    checks: Collection[Check],
    executors: Mapping[str, Executor] | None = None,
    metadata: Mapping[str, Any] | None = None,
    executor: dg.ExecutorDefinition | None = teal_executor,
) -> dg.Definitions:
    """Define just these models and checks, and the main job over them."""
    names, project, factory = specs.names, specs.project, AssetFactory(specs, executors or {})
    selected = {model.name for model in models}
    defined = selected | {check.model for check in checks if check.blocking}
    assets = [factory.asset(model) for name, model in project.models.items() if name in defined]
    read = {name for model in defined for name in project.models[model].upstreams}
    read |= {name for check in checks for name in check.reads}
    stored = [
        specs.spec(project.models[name]).replace_attributes(deps=[])
        for name in sorted(read - defined)
        if name in project.built
    ]

    selection: dg.AssetSelection = dg.AssetSelection.assets(*map(specs.key, sorted(selected)))
    if defined != selected or set(checks) != {check for check in project.checks if check.model in selected}:
        selection = selection.without_checks() | dg.AssetSelection.checks(*map(specs.check_key, checks))

    resources = {names.run_resource: run_resource(specs)}
    for name, connection in project.connections.items():
        resources[names.io_manager(name)] = io_manager(specs, name)
        if connection.type_name == "duckdb":
            resources[names.duckdb_resource(name)] = duckdb_resource(names.run_resource, name)
    return dg.Definitions(
        assets=[*assets, *stored],
        asset_checks=[factory.asset_check(check) for check in checks if not check.blocking],
        jobs=[
            dg.define_asset_job(
                names.job, selection, description=f"Builds and tests {project.name}.", metadata=metadata
            )
        ],
        resources=resources,
        executor=executor,
    )
