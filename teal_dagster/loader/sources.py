"""The declared sources, and the rules for reading only an upstream's newer rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from teal_dagster.project.checks import Check, ColumnCheck, FreshnessCheck
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model, ScriptModel
from teal_dagster.project.profiles import ProjectProfile
from teal_dagster.project.project import Project
from teal_dagster.project.sources import SourceModel


def read_sources(profile: ProjectProfile, findings: Findings) -> dict[str, Model]:
    sources: dict[str, Model] = {}
    for declared in profile.sources:
        source = SourceModel.of(declared, profile.connection)
        if (other := sources.setdefault(source.name, source)) is not source:
            findings.error(declared.at("name"), f"This source is also declared at {other.profile.at('name')}.")
    return sources


def with_source_rules(models: Mapping[str, Model], checks: Iterable[Check]) -> list[Check]:
    """Add the freshness tests. A source has no transaction for a test to block, and gets no copy of other rows."""

    def on_source(check: Check, source: SourceModel) -> Check:
        is_column = isinstance(check, ColumnCheck)
        stops = check.severity == "error" and (source.declared.blocking or (check.blocking and not is_column))
        connection = models[check.waits_for[-1]].connection if is_column and check.waits_for else check.connection
        return replace(check, blocking=False, stops_readers=stops, connection=connection)

    everything = [*filter(None, map(_freshness, models.values())), *checks]
    return [on_source(one, model) if isinstance(model := models[one.model], SourceModel) else one for one in everything]


def _freshness(model: Model) -> Check | None:
    if not (isinstance(model, SourceModel) and (freshness := model.declared.freshness)):
        return None
    return FreshnessCheck(
        name=f"{model.name}.freshness",
        model=model.name,
        place=model.declared.at("freshness"),
        connection=model.connection,
        description=f"The newest `{freshness.column}` is recent.",
        severity="warn" if freshness.error_after is None else "error",
        blocking=False,
        waits_for=(),
        freshness=freshness,
    )


def check_sources(project: Project, findings: Findings) -> None:
    for check in (check for check in project.checks if check.stops_readers):
        for name in reach([check.model], project.downstreams.__getitem__).intersection(check.waits_for):
            findings.error(check.place, f"This test would stop {name}, which it also reads. Give it 'severity: warn'.")
    for node in project.nodes:
        for template in node.templates:
            for name in template.since:
                if problem := _since_problem(node, project.models[name]):
                    findings.error(template.refs[name], f"'since' {problem}")


def _since_problem(node: Model | Check, producer: Model) -> str | None:
    if not (isinstance(node, Model) and node.adds_to_history):
        return "needs an incremental model that is neither scd2 nor partitioned."
    if node.appends and not node.uses("this"):
        return "fetches the newest stored rows again, and this model would append them twice. Use 'strategy: merge'."
    if not producer.in_database or isinstance(producer, ScriptModel):
        return f"needs a table or a view, and {producer.name} is neither."
    return None
