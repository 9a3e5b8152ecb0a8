"""Loads a project."""

from __future__ import annotations

import os
from pathlib import Path

from teal_dagster.errors import Place, ProjectError
from teal_dagster.loader import combinations, rules
from teal_dagster.loader.assets import AssetReader
from teal_dagster.loader.checks import CheckPlanner, with_blocking_upstreams
from teal_dagster.loader.disabled import still_needed
from teal_dagster.loader.files import files_under, project_root, read_text
from teal_dagster.loader.hooks import check_hooks_and_grants, with_hooks
from teal_dagster.loader.implicit_refs import with_implicit_refs
from teal_dagster.loader.renames import check_renames
from teal_dagster.loader.sources import check_sources, read_sources, with_source_rules
from teal_dagster.project.connections import FILES_CONNECTION, ConfigFile, Connection, in_memory, read_connections
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import in_order
from teal_dagster.project.model import Model
from teal_dagster.project.paths import MODELS, PIPELINES, PROFILE
from teal_dagster.project.profiles import ProjectProfile
from teal_dagster.project.project import Project
from teal_dagster.project.sections import S
from teal_dagster.project.yaml_text import parse_yaml

DEFAULT_CONFIG = "config.yaml"


def load_project(path: str | os.PathLike[str] = ".", *, config_file: str = DEFAULT_CONFIG) -> Project:
    """Read and check a Teal project. Opens no database and needs no secret.

    Args:
        path: The folder that holds profile.yaml.
        config_file: The file with the connections; a relative path means the project's folder.

    Raises:
        TealError: With every mistake in the project, each with its file and line.
    """
    root = project_root(path)
    findings = Findings()
    config, _ = _read_file(root, config_file, ConfigFile, findings)
    connections = read_connections(config, root, findings) if config else {}
    profile, written = _read_file(root, PROFILE, ProjectProfile, findings)

    reader = AssetReader(root, findings, profile.vars if profile else None)
    models = {model.name: with_hooks(model, reader.templates, findings) for model in reader.models(profile)}
    tests = reader.tests()
    models = (read_sources(profile, findings) if profile else {}) | models
    tests = still_needed(tests, models, reader.disabled)
    unread = _add_pipelines(root, models, connections, findings)
    if profile and not (unread or any(model.is_built for model in models.values())):
        findings.error(Place(PROFILE), f"The project has no models. Write one as {MODELS}/<stage>/<name>.sql.")

    models = _in_build_order(models, findings)
    planner = CheckPlanner(models, profile.connection if profile else "", reader.disabled, findings)
    checks = with_source_rules(models, planner.place(tests))
    if any(check.blocking and check.waits_for for check in checks):
        models = _in_build_order(with_blocking_upstreams(models, checks), findings)

    # A `partitions` with mistakes of its own has been reported already.
    has_partitions = not profile or "partitions" in written
    for model in models.values():
        combinations.check_profile(model, has_partitions, findings)
    for template in [
        *(one for model in models.values() for one in model.templates),
        *(test.template for test in tests.values()),
    ]:
        combinations.check_window_use(template, has_partitions, findings)
    for refs in [model.upstreams for model in models.values()] + [test.template.refs for test in tests.values()]:
        # A pipeline with mistakes has no outputs, and that is reported already.
        rules.check_refs(
            {name: at for name, at in refs.items() if name.partition(".")[0] not in unread},
            models,
            reader.disabled,
            findings,
        )
    if config:
        known = [entry.name for entry in config.connections]
        used = {model.connection for model in models.values()} | {check.connection for check in checks}
        for sensor in profile.sensors if profile else ():
            rules.check_connection(sensor, known, findings)
            used |= {profile.connection} if profile and sensor.query and not sensor.connection else set()
        if profile and profile.connection in used:
            rules.check_connection(profile, known, findings)
        for model in models.values():
            rules.check_connection(model.profile, known, findings)
            for listing in model.profile.tests:
                rules.check_connection(listing, known, findings)
        for test in tests.values():
            rules.check_connection(test.profile, known, findings)
    rules.check_names(models.values(), connections, findings)

    if not (config and profile):
        raise ProjectError(findings.errors)
    named_by_hand: dict[tuple[str, str], dict[str, Place]] = {}
    if not findings.errors:
        models, checks, named_by_hand = with_implicit_refs(models, checks, connections, findings)
        models = _in_build_order(models, findings)
    project = Project(
        name=profile.name or root.name,
        root=root,
        config_file=config_file,
        config=config,
        connection=profile.connection,
        schedules=profile.schedules,
        sensors=profile.sensors,
        partitions=profile.partitions,
        connections=connections,
        models=models,
        checks=tuple(checks),
        warnings=tuple(sorted(set(findings.warnings))),
        suggestions=tuple(sorted(set(findings.suggestions))),
        named_by_hand=named_by_hand,
        variables=profile.vars,
    )
    rules.check_triggers(project, findings)
    if not findings.errors:
        check_sources(project, findings)
        check_renames(project, findings)
        rules.check_copy_names(project, findings)
        for model in models.values():
            combinations.check_support(project, model, findings)
            check_hooks_and_grants(project, model, findings)
    findings.raise_errors()
    return project


def _read_file(root: Path, file: str, schema: type[S], findings: Findings) -> tuple[S | None, set[str]]:
    """Also return the keys that were written with a value, valid or not."""
    with findings.collecting():
        block = parse_yaml(read_text(root, file), file)
        written = {key for key, value in block.items() if value}
        return schema.read(block, findings), written
    return None, set()


def _add_pipelines(
    root: Path, models: dict[str, Model], connections: dict[str, Connection], findings: Findings
) -> set[str]:
    """Add the outputs to `models`, and return the names of the pipelines that could not be read."""
    unread = set()
    for parts in files_under(root, PIPELINES):
        file = "/".join((PIPELINES, *parts))
        if not file.lower().endswith((".yaml", ".yml")):
            continue
        if len(parts) > 1:
            findings.warn(Place(file), f"This file is ignored: a pipeline is {PIPELINES}/<name>.yaml.")
            continue
        # Imported here, since most projects have no pipeline and sqlglot takes a while.
        from teal_dagster.loader.pipelines import outputs_as_models

        connections.setdefault(FILES_CONNECTION, in_memory(FILES_CONNECTION, root))
        unread.add(Path(file).stem)
        with findings.collecting():
            for model in list(outputs_as_models(root, file, models, connections, findings)):
                if (other := models.setdefault(model.name, model)) is not model:
                    findings.error(
                        Place(file), f"E-NAME-001: The output '{model.name}' has the same name as {other.file}."
                    )
            unread.discard(Path(file).stem)
    return unread


def _in_build_order(models: dict[str, Model], findings: Findings) -> dict[str, Model]:
    order, cycles = in_order({name: model.upstreams for name, model in models.items()})
    for cycle in cycles:
        rules.report_cycle(cycle, models, findings)
    return {name: models[name] for name in order}
