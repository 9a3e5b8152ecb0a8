"""What a failed or cancelled run left undone, and the tag that ties a retry to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext.partitions import CATCH_UP_TAG, FIRST_TAG, KEY_TAG, LAST_TAG

#: On a retry: the id of the first attempt.
RESUMES_TAG = "teal/resumes"
Key = dg.AssetKey | dg.AssetCheckKey


@dataclass(frozen=True)
class Retry:
    #: The assets and checks of the first attempt.
    planned: frozenset[Key]
    #: Those whose step succeeded in any attempt.
    done: frozenset[Key]
    run_config: Mapping[str, Any]
    #: For the next attempt: the same partitions, and RESUMES_TAG.
    tags: Mapping[str, str]

    @property
    def left(self) -> frozenset[Key]:
        return self.planned - self.done


def attempts(instance: dg.DagsterInstance, first_id: str) -> list[dg.RunRecord]:
    """A run, its retries, and Dagster's re-executions of any of them, oldest first."""
    ids = [first_id, *instance.get_run_ids(dg.RunsFilter(tags={RESUMES_TAG: first_id}))]
    ids += instance.get_run_ids(dg.RunsFilter(tags={"dagster/root_run_id": ids}))
    return list(instance.get_run_records(dg.RunsFilter(run_ids=ids), ascending=True))


def retry_of(instance: dg.DagsterInstance, first_id: str) -> Retry:
    runs = [record.dagster_run for record in attempts(instance, first_id)]
    done: set[Key] = set()
    for run in runs:
        if successes := instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_SUCCESS):
            done.update(_keys(instance, run, [entry.step_key for entry in successes]))
    # A run that never started has not chosen its partitions.
    chosen = next((run.tags for run in runs if {KEY_TAG, FIRST_TAG} & run.tags.keys()), {})
    tags = {tag: chosen[tag] for tag in (KEY_TAG, FIRST_TAG, LAST_TAG, CATCH_UP_TAG) if tag in chosen}
    return Retry(
        frozenset(_keys(instance, runs[0]) if runs else ()),
        frozenset(done),
        runs[0].run_config if runs else {},
        {**tags, RESUMES_TAG: first_id},
    )


def _keys(instance: dg.DagsterInstance, run: dg.DagsterRun, steps: Sequence[str | None] = ()) -> Iterator[Key]:
    """The assets and checks of some of a run's steps, or of all."""
    if not run.execution_plan_snapshot_id:
        return
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    wanted = set(steps or plan.step_keys_to_execute)
    for step in plan.steps:
        if step.key in wanted:
            yield from filter(None, (output.entity_key for output in step.outputs))


def resumed(instance: dg.DagsterInstance, run: dg.DagsterRun) -> frozenset[str]:
    """The runs whose commits this one must not repeat."""
    ids: set[str] = set()
    earlier: dg.DagsterRun | None = run
    while earlier and earlier.is_resume_retry and earlier.parent_run_id:
        ids.add(earlier.parent_run_id)
        earlier = instance.get_run_by_id(earlier.parent_run_id)
    # "Re-execute all" copies the tag, but asks for all to be done again.
    if earlier and not earlier.parent_run_id and (first_id := earlier.tags.get(RESUMES_TAG)):
        ids |= {first_id, *(record.dagster_run.run_id for record in attempts(instance, first_id))}
    return frozenset(ids - {run.run_id})
