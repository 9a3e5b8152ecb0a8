"""An asset with its own step for each model, and an asset check with its own step for each test."""

# No postponed annotations here: Dagster inspects those of a compute function.
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.io_managers import UPSTREAM
from teal_dagster.dagster_ext.names import CORES_TAG, MODEL_TAG, PYTHON_TAG
from teal_dagster.dagster_ext.specs import Specs
from teal_dagster.dagster_ext.steps import check_events, model_events
from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.run import Run
from teal_dagster.engine.transfer.upstreams import Upstream
from teal_dagster.engine.user_code import Executor
from teal_dagster.project.checks import Check
from teal_dagster.project.handover import handovers
from teal_dagster.project.model import Model

_RESULT = "result"
_Compute = Callable[[dg.OpExecutionContext, Mapping[str, Any]], Iterator[Any]]


class AssetFactory:
    def __init__(self, specs: Specs, executors: Mapping[str, Executor]) -> None:
        self.executors = executors
        self.specs, self.names, self.project = specs, specs.names, specs.project
        self.key, self.check_key = specs.key, specs.check_key

    def asset(self, model: Model) -> dg.AssetsDefinition:
        """The model's step, which also runs its blocking checks, with the model or alone."""

        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            selected = context.selected_output_names if blocking else {_RESULT}
            checks = [check for output, check in blocking.items() if output in selected]
            if _RESULT not in selected:
                return check_events(self._run(context), checks, _upstreams(inputs), context, self.check_key)
            run = self._run(context)
            tries = run.task.resumes | ({run.task.uuid} if context.retry_number else set())
            request = BuildRequest(model, _upstreams(inputs), checks, tries, self.executors.get(model.name))
            return model_events(run, request, context, self.check_key)

        spec = self.specs.spec(model)
        blocking = {
            f"check_{position}": check
            for position, check in enumerate(self.project.checks_on[model.name])
            if check.blocking
        }
        inputs = _inputs(dep.asset_key for dep in spec.deps)
        manager = self.names.io_manager(model.connection)
        outs = {_RESULT: dg.Out(io_manager_key=manager, is_required=not blocking)}
        outs |= {output: dg.Out(dg.Nothing, io_manager_key=manager, is_required=False) for output in blocking}
        retries = dg.RetryPolicy(model.profile.retries, delay=1, backoff=dg.Backoff.EXPONENTIAL)
        op = self._op(
            self.names.model_step(model.name),
            [model, *blocking.values()],
            compute,
            inputs,
            outs,
            retry_policy=retries if model.profile.retries else None,
        )
        return dg.AssetsDefinition(
            node_def=op,
            keys_by_input_name=inputs,
            keys_by_output_name={_RESULT: spec.key},
            specs=[spec],
            check_specs_by_output_name={output: self._check_spec(check) for output, check in blocking.items()},
            can_subset=bool(blocking),
            backfill_policy=dg.BackfillPolicy.single_run() if spec.partitions_def else None,
        )

    def asset_check(self, check: Check) -> dg.AssetChecksDefinition:
        """The step of a test that does not block."""

        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            return check_events(self._run(context), [check], _upstreams(inputs), context, self.check_key)

        inputs = _inputs(map(self.key, (check.model, *check.waits_for)))
        outs = {_RESULT: dg.Out(dg.Nothing, io_manager_key=self.names.io_manager(check.connection))}
        definition: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
            node_def=self._op(self.names.check_step(check), [check], compute, inputs, outs),
            keys_by_input_name=inputs,
            check_specs_by_output_name={_RESULT: self._check_spec(check)},
            can_subset=False,
        )
        return definition

    def _check_spec(self, check: Check) -> dg.AssetCheckSpec:
        return dg.AssetCheckSpec(
            self.names.check(check),
            asset=self.key(check.model),
            description=check.description or None,
            additional_deps=[self.key(name) for name in check.waits_for],
            blocking=check.blocking or check.stops_readers,
            metadata=metadata.of_check(self.project, check),
        )

    def _run(self, context: dg.OpExecutionContext) -> Run:
        run: Run = getattr(context.resources, self.names.run_resource)
        return run

    def _op(
        self,
        name: str,
        nodes: Sequence[Model | Check],
        compute: _Compute,
        inputs: Mapping[str, dg.AssetKey],
        outs: Mapping[str, dg.Out],
        retry_policy: dg.RetryPolicy | None = None,
    ) -> dg.OpDefinition:
        project = self.project
        travelling = {
            self.key(name): project.models[name]
            for node in nodes
            for name in handovers(project, node)
            if name in project.built
        }
        tags = {CORES_TAG: str(project.config.cores)}
        pool = None
        if isinstance(model := nodes[0], Model):
            pool = model.profile.pool or None
            tags |= dict.fromkeys(model.profile.tags, "")
            tags[MODEL_TAG] = f"{self.names.run_resource} {model.name}"
            tags |= {PYTHON_TAG: "true"} if model.language == "python" else {}
        # Built without the decorators, which derive names that can clash and take several times as long.
        return dg.OpDefinition(
            compute,
            name,
            ins={input_name: self._in(travelling.get(key)) for input_name, key in inputs.items()},
            outs=outs,
            required_resource_keys={self.names.run_resource},
            tags=tags,
            retry_policy=retry_policy,
            pool=pool,
        )

    def _in(self, producer: Model | None) -> dg.In:
        """An upstream whose rows travel comes through its IO manager; any other only sets the order."""
        if producer is None:
            return dg.In(dg.Nothing)
        return dg.In(input_manager_key=self.names.io_manager(producer.connection), metadata={UPSTREAM: producer.name})


def _inputs(keys: Iterable[dg.AssetKey]) -> dict[str, dg.AssetKey]:
    return {f"upstream_{position}": key for position, key in enumerate(keys)}


def _upstreams(inputs: Mapping[str, Upstream]) -> dict[str, Upstream]:
    return {source.producer.name: source for source in inputs.values()}
