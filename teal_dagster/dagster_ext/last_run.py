"""Turns what a project's last run left undone into a request."""

from __future__ import annotations

import os

import dagster as dg

from teal_dagster.dagster_ext.instance import open_instance
from teal_dagster.dagster_ext.names import TASK_NAME_TAG
from teal_dagster.dagster_ext.probe import specs_for
from teal_dagster.dagster_ext.retries import RESUMES_TAG, Retry, retry_of
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.engine.launching import LaunchRequest
from teal_dagster.engine.run import Notify
from teal_dagster.errors import UsageError
from teal_dagster.project.project import Project
from teal_dagster.project.selection import select


def request_for_retry(project: Project, warn: Notify) -> LaunchRequest:
    specs = specs_for(project, warn)
    names = specs.names
    with open_instance(project.root, env=project.env) as instance:
        last = _last_run(instance, specs)
        if not last.is_finished:
            raise UsageError(f"The last run, {last.run_id[:8]}, has not ended yet.")
        retry = retry_of(instance, last.tags.get(RESUMES_TAG) or last.root_run_id or last.run_id)
    config = retry.run_config.get("resources", {}).get(names.run_resource, {}).get("config", {})
    models = [model for name, model in project.built.items() if specs.key(name) in retry.left]
    refreshed = select(project, config.get("full_refresh", ())) if models else set()
    building = {model.name for model in models}
    return LaunchRequest(
        models,
        [
            check
            for check in project.checks
            # One that was added to mend the run must hold too.
            if specs.check_key(check) in retry.left or (check.model in building and _had_tests(retry))
        ],
        task_name=last.tags.get(TASK_NAME_TAG) or config.get("task_name", ""),
        input_data=config.get("input_data", ""),
        variables=config.get("vars", {}),
        full_refresh=sorted(refreshed & building),
        changed=config.get("changed", False),
        tags=retry.tags,
    )


def _had_tests(retry: Retry) -> bool:
    return any(isinstance(key, dg.AssetCheckKey) for key in retry.planned)


def _last_run(instance: dg.DagsterInstance, specs: Specs) -> dg.DagsterRun:
    """In a shared history, only the project's own jobs count."""
    project, names = specs.project, specs.names
    jobs = [names.job, names.tests_job, *map(names.trigger_job, (*project.schedules, *project.sensors))]
    is_shared = os.environ.get("DAGSTER_HOME") and not project.env
    filters = [dg.RunsFilter(job_name=job) for job in jobs] if is_shared else [dg.RunsFilter()]
    newest = [record for one in filters for record in instance.get_run_records(one, limit=1)]
    if not newest:
        raise UsageError("There is no run to retry. One with --ephemeral leaves no history.")
    return max(newest, key=lambda record: record.storage_id).dagster_run
