"""An asset with its own step for each model, and an asset check with its own step for each test."""

# No postponed annotations here: Dagster inspects those of a compute function.
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.io_managers import SOURCE
from teal_dagster.dagster_ext.names import CORES_TAG, PYTHON_TAG, Names, plain
from teal_dagster.engine.build import Order
from teal_dagster.engine.checks import Verdict, run_check
from teal_dagster.engine.sources import Source
from teal_dagster.project.handover import handovers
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

    @cached_property
    def models_by_key(self) -> dict[dg.AssetKey, str]:
        return {self.key(name): name for name in self.project.models}

    def asset(self, model: Model) -> dg.AssetsDefinition:
        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            children = context.job_def.asset_layer.get(spec.key).child_keys
            yield dg.Output(Order(model, _sources(inputs), any(key not in self.models_by_key for key in children)))

        spec = self.spec(model)
        inputs = _inputs(dep.asset_key for dep in spec.deps)
        out = dg.Out(io_manager_key=self.names.io_manager(model.connection))
        return dg.AssetsDefinition(
            node_def=self._op(self.names.model_step(model.name), model, compute, inputs, out),
            keys_by_input_name=inputs,
            keys_by_output_name={_RESULT: spec.key},
            specs=[spec],
        )

    def asset_check(self, check: Check) -> dg.AssetChecksDefinition:
        def compute(context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> Iterator[Any]:
            run = getattr(context.resources, self.names.run_resource)
            yield from _check_events(
                partial(run_check, run, check, _sources(inputs), context.log.warning), check, spec.key
            )

        spec = dg.AssetCheckSpec(
            self.names.check(check),
            asset=self.key(check.model),
            description=check.description or None,
            additional_deps=[self.key(name) for name in check.waits_for],
        )
        inputs = _inputs(map(self.key, (check.model, *check.waits_for)))
        out = dg.Out(dg.Nothing, io_manager_key=self.names.io_manager(check.connection))
        definition: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
            node_def=self._op(self.names.check_step(check), check, compute, inputs, out),
            keys_by_input_name=inputs,
            check_specs_by_output_name={_RESULT: spec},
            can_subset=False,
        )
        return definition

    def _op(
        self, name: str, node: Model | Check, compute: _Compute, inputs: Mapping[str, dg.AssetKey], out: dg.Out
    ) -> dg.OpDefinition:
        travelling = {self.key(name): self.project.models[name] for name in handovers(self.project, node)}
        python = {PYTHON_TAG: "true"} if isinstance(node, Model) and node.kind == "raw" else {}
        # Built without the decorators, which derive names that can clash and take several times as long.
        return dg.OpDefinition(
            compute,
            name,
            ins={input_name: self._in(travelling.get(key)) for input_name, key in inputs.items()},
            outs={_RESULT: out},
            required_resource_keys={self.names.run_resource},
            tags={CORES_TAG: str(self.project.cores), **python},
        )

    def _in(self, producer: Model | None) -> dg.In:
        """An upstream whose rows travel comes through its IO manager; any other only sets the order."""
        if producer is None:
            return dg.In(dg.Nothing)
        return dg.In(input_manager_key=self.names.io_manager(producer.connection), metadata={SOURCE: producer.name})


def _inputs(keys: Iterable[dg.AssetKey]) -> dict[str, dg.AssetKey]:
    return {f"upstream_{position}": key for position, key in enumerate(keys)}


def _sources(inputs: Mapping[str, Source]) -> dict[str, Source]:
    return {source.producer.name: source for source in inputs.values()}


def _check_events(judge: Callable[[], Verdict], check: Check, key: dg.AssetCheckKey) -> Iterator[dg.AssetCheckResult]:
    severity = dg.AssetCheckSeverity(check.severity.upper())

    def result(passed: bool, **more: Any) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            passed=passed, asset_key=key.asset_key, check_name=key.name, severity=severity, **more
        )

    try:
        verdict = reporting(judge)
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
