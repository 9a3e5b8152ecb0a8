"""An asset with its own step for each model, and an asset check with its own step for each test."""

# No postponed annotations here: Dagster inspects those of a compute function.
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.io_managers import BuildOrder
from teal_dagster.dagster_ext.names import CORES_TAG, Names, plain
from teal_dagster.engine.checks import run_check
from teal_dagster.engine.run import Run
from teal_dagster.project.model import Check, Model

_RESULT = "result"
_Compute = Callable[[dg.OpExecutionContext, Mapping[str, Any]], Iterator[Any]]


class AssetFactory:
    def __init__(self, names: Names) -> None:
        self.names, self.project = names, names.project

    def key(self, name: str) -> dg.AssetKey:
        model = self.project.models[name]
        return dg.AssetKey([*self.names.prefix, model.stage, model.table])

    def check_key(self, check: Check) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self.key(check.model), self.names.check(check))

    def spec(self, model: Model) -> dg.AssetSpec:
        return dg.AssetSpec(
            self.key(model.name),
            deps=[self.key(name) for name in model.upstreams],
            description=model.profile.description or None,
            group_name=plain(model.stage),
            code_version=model.code_version,
        )

    def asset(self, model: Model) -> dg.AssetsDefinition:
        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            yield dg.Output(BuildOrder(model))

        spec = self.spec(model)
        inputs = _inputs(dep.asset_key for dep in spec.deps)
        out = dg.Out(io_manager_key=self.names.io_manager(model.connection))
        return dg.AssetsDefinition(
            node_def=self._op(self.names.model_step(model.name), compute, inputs, out),
            keys_by_input_name=inputs,
            keys_by_output_name={_RESULT: spec.key},
            specs=[spec],
        )

    def asset_check(self, check: Check) -> dg.AssetChecksDefinition:
        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            yield from _check_events(getattr(context.resources, self.names.run_resource), check, spec.key, context)

        spec = dg.AssetCheckSpec(
            self.names.check(check),
            asset=self.key(check.model),
            description=check.description or None,
            additional_deps=[self.key(name) for name in check.waits_for],
        )
        inputs = _inputs(map(self.key, (check.model, *check.waits_for)))
        out = dg.Out(dg.Nothing, io_manager_key=self.names.io_manager(check.connection))
        definition: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
            node_def=self._op(self.names.check_step(check), compute, inputs, out),
            keys_by_input_name=inputs,
            check_specs_by_output_name={_RESULT: spec},
            can_subset=False,
        )
        return definition

    def _op(self, name: str, compute: _Compute, inputs: Iterable[str], out: dg.Out) -> dg.OpDefinition:
        # Built without the decorators, which derive names that can clash and take several times as long.
        return dg.OpDefinition(
            compute,
            name,
            ins={input_name: dg.In(dg.Nothing) for input_name in inputs},
            outs={_RESULT: out},
            required_resource_keys={self.names.run_resource},
            tags={CORES_TAG: str(self.project.cores)},
        )


def _inputs(keys: Iterable[dg.AssetKey]) -> dict[str, dg.AssetKey]:
    return {f"upstream_{position}": key for position, key in enumerate(keys)}


def _check_events(
    run: Run, check: Check, key: dg.AssetCheckKey, context: dg.OpExecutionContext
) -> Iterator[dg.AssetCheckResult]:
    severity = dg.AssetCheckSeverity(check.severity.upper())

    def result(passed: bool, **more: Any) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            passed=passed, asset_key=key.asset_key, check_name=key.name, severity=severity, **more
        )

    try:
        verdict = reporting(lambda: run_check(run, check, context.log.warning))
    except dg.Failure as failure:
        if check.severity == "error":
            raise
        yield result(False, description=failure.description)
        return
    summary = f"{check.place}: {verdict.failing_rows:,} failing row{'s' * (verdict.failing_rows != 1)}"
    yield result(verdict.passed, description=None if verdict.passed else summary, metadata=metadata.of_verdict(verdict))
    if not verdict.passed and check.severity == "error":
        # Dagster fails a run only for a failed step.
        raise dg.Failure(summary, allow_retries=False)
