"""What commands that start no run do to a project's history."""

from __future__ import annotations

import os
from datetime import UTC, datetime, timedelta

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.event_log.prune import Pruned, Scope, prune
from teal_dagster.dagster_ext.instance import open_instance
from teal_dagster.dagster_ext.probe import specs_for
from teal_dagster.engine.run import Notify
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project


def prune_history(project: Project, age: timedelta, warn: Notify, *, all_runs: bool, dry_run: bool) -> Pruned:
    scope = None
    # Only the project's own folder is sure to hold nobody else's runs.
    if os.environ.get("DAGSTER_HOME") and not (all_runs or project.env):
        specs = specs_for(project, warn)
        scope = Scope([specs.names.job, specs.names.tests_job], specs.models_by_key.keys())
    with open_instance(project.root, env=project.env) as instance:
        return prune(instance, datetime.now(UTC) - age, scope, dry_run=dry_run)


def forget_builds(project: Project, model: Model, warn: Notify, *, is_empty: bool) -> None:
    """Make a model's asset, its partitions and its checks show as never built.

    A materialization of no rows would leave the partitions green, and set off what waits for the asset.
    """
    key = specs_for(project, warn).key(model.name)
    with open_instance(project.root, env=project.env) as instance:
        instance.wipe_assets([key])
        if is_empty:
            instance.report_runless_asset_event(
                dg.AssetObservation(key, "Emptied by `teal-dagster truncate`.", metadata={metadata.ROW_COUNT: 0})
            )
