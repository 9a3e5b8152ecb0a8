"""Runs definitions through Dagster, and reads what it recorded."""

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run


def execute(definitions, instance=None, **config):
    """Run everything on the definitions' own executor, which `execute_in_process` would replace."""
    instance = instance or dg.DagsterInstance.ephemeral()
    job = definitions.resolve_implicit_global_asset_job_def()
    run = instance.create_run_for_job(job, run_config={"execution": {"config": config}})
    return execute_run(InMemoryJob(job), run, instance), instance.all_logs(run.run_id)


def parents(definitions, *key):
    return {parent.to_user_string() for parent in definitions.resolve_asset_graph().get(dg.AssetKey(key)).parent_keys}


def recorded(result, step):
    return {
        key: getattr(entry, "value", entry)
        for key, entry in result.asset_materializations_for_node(step)[0].metadata.items()
    }


def lineage(result, step):
    deps = recorded(result, step)["dagster/column_lineage"].deps_by_column
    return {
        name: {f"{dep.asset_key.to_user_string()}:{dep.column_name}" for dep in found} for name, found in deps.items()
    }
