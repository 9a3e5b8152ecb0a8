"""Runs a request through Dagster in this process, as a run that the UI can show and re-execute."""

from __future__ import annotations

import logging
import sys
import uuid
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, Self

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import create_execution_plan, execute_run_iterator
from dagster._core.remote_origin import ManagedGrpcPythonEnvCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin

from teal_dagster.dagster_ext.definitions import definitions_for
from teal_dagster.dagster_ext.instance import alive, open_instance
from teal_dagster.dagster_ext.names import Names
from teal_dagster.dagster_ext.probe import specs_for as specs_for
from teal_dagster.dagster_ext.progress import Progress
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.dagster_ext.watchdog import watched
from teal_dagster.engine.launching import LaunchRequest, Listener
from teal_dagster.project.project import Project

_REPOSITORY = "__repository__"


class _SelectedJob(InMemoryJob):
    """A job that was defined from the selection, and so needs no cutting down."""

    def get_subset(self, **_: Any) -> Self:
        return self


def launch(project: Project, request: LaunchRequest, listener: Listener) -> bool:
    """Return whether the run succeeded."""
    specs = (
        Specs(Names(project)) if request.ephemeral else specs_for(project, partial(listener.logged, logging.WARNING))
    )
    partitioned = any(model.profile.partition_by for model in request.models)
    tags = specs.calendar.tags(request.partition) if specs.calendar and (partitioned or request.partition) else {}
    tags = dict(request.tags) or tags
    job = definitions_for(specs, request.models, request.checks).resolve_job_def(specs.names.job)
    progress = Progress(specs, request, listener)
    with ExitStack() as stack:
        instance = stack.enter_context(open_instance(project.root, ephemeral=request.ephemeral, env=project.env))
        frames_path = stack.enter_context(TemporaryDirectory()) if request.ephemeral else ""
        stack.enter_context(alive(instance, run_id := str(uuid.uuid4())))
        if not request.ephemeral:
            stack.enter_context(watched(project.root, project.env, run_id))
        run = _create_run(run_id, instance, job, specs, request, _run_config(specs.names, request, frames_path), tags)
        instance.add_event_listener(run.run_id, progress.on_entry)
        succeeded = False
        for event in execute_run_iterator(_SelectedJob(job), run, instance):
            succeeded = event.is_job_success
    progress.close()
    return succeeded


def _run_config(names: Names, request: LaunchRequest, frames_path: str) -> dict[str, Any]:
    task: dict[str, Any] = {
        "task_name": request.task_name,
        "input_data": request.input_data,
        "full_refresh": [*request.full_refresh],
    }
    task["vars"] = dict(request.variables)
    return {
        "resources": {names.run_resource: {"config": {**task, "changed": request.changed, "frames_path": frames_path}}},
        "execution": {
            "config": {
                "max_concurrent": request.threads,
                "capture_logs": False,
                "keep_prints": not request.ephemeral,
                "fail_fast": request.fail_fast,
            }
        },
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }


def _create_run(
    run_id: str,
    instance: dg.DagsterInstance,
    job: dg.JobDefinition,
    specs: Specs,
    request: LaunchRequest,
    run_config: dict[str, Any],
    tags: dict[str, str],
) -> dg.DagsterRun:
    project = specs.project
    plan = create_execution_plan(job, run_config, tags=tags)
    whole = (len(request.models), len(request.checks)) == (len(project.built), len(project.checks))
    # The UI finds a run's definitions by the name of their code location.
    target = LoadableTargetOrigin(executable_path=sys.executable, module_name="teal_dagster")
    location = ManagedGrpcPythonEnvCodeLocationOrigin(target, Names(project.production).job)
    return instance.create_run(
        job_name=job.name,
        run_id=run_id,
        run_config=run_config,
        status=None,
        tags=tags,
        root_run_id=None,
        parent_run_id=None,
        step_keys_to_execute=None,
        execution_plan_snapshot=snapshot_from_execution_plan(plan, job.get_job_snapshot_id()),
        job_snapshot=job.get_job_snapshot(),
        parent_job_snapshot=job.get_parent_job_snapshot(),
        asset_selection=None if whole else frozenset(specs.key(model.name) for model in request.models),
        asset_check_selection=None if whole else frozenset(map(specs.check_key, request.checks)),
        resolved_op_selection=None,
        op_selection=None,
        remote_job_origin=RemoteJobOrigin(RemoteRepositoryOrigin(location, _REPOSITORY), job.name),
        job_code_origin=None,
        asset_graph=job.asset_layer.asset_graph,
    )
