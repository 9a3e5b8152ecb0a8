"""Loads a project."""

from __future__ import annotations

import os
from pathlib import Path

from teal_dagster.errors import Place, UsageError
from teal_dagster.project import rules
from teal_dagster.project.assets import AssetReader
from teal_dagster.project.checks import place_tests
from teal_dagster.project.connections import ConfigFile, read_connections
from teal_dagster.project.files import MODELS, PROFILE, read_text
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import in_order
from teal_dagster.project.model import Project
from teal_dagster.project.profiles import ProjectProfile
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
    root = Path(path).resolve()
    if not (root / PROFILE).is_file():
        raise UsageError(f"{root} is not a Teal project: it has no {PROFILE}.")
    findings = Findings()
    config = _read_file(root, config_file, ConfigFile, findings)
    connections = read_connections(config, root, findings) if config else {}
    profile = _read_file(root, PROFILE, ProjectProfile, findings)

    reader = AssetReader(root, findings)
    models = {model.name: model for model in reader.models(profile)}
    tests = reader.tests()
    if profile and not models:
        findings.error(Place(PROFILE), f"The project has no models. Write one as {MODELS}/<stage>/<name>.sql.")

    order, cycles = in_order({name: model.upstreams for name, model in models.items()})
    for cycle in cycles:
        rules.report_cycle(cycle, models, findings)
    models = {name: models[name] for name in order}
    checks = place_tests(tests, models, profile.connection if profile else "", findings)

    for refs in [model.upstreams for model in models.values()] + [test.template.refs for test in tests.values()]:
        rules.check_refs(refs, models, findings)
    if config:
        known = [entry.name for entry in config.connections]
        used = {model.connection for model in models.values()} | {check.connection for check in checks}
        if profile and profile.connection in used:
            rules.check_connection(profile, known, findings)
        for model in models.values():
            rules.check_connection(model.profile, known, findings)
            for listing in model.profile.tests:
                rules.check_connection(listing, known, findings)
        for test in tests.values():
            rules.check_connection(test.profile, known, findings)
    rules.check_names(models.values(), connections, findings)

    findings.raise_errors()
    assert config and profile
    project = Project(
        name=profile.name or root.name,
        root=root,
        config_file=config_file,
        cores=config.cores,
        connections=connections,
        models=models,
        checks=tuple(checks),
        warnings=tuple(sorted(set(findings.warnings))),
    )
    rules.check_copy_names(project, findings)
    findings.raise_errors()
    return project


def _read_file(root: Path, file: str, schema: type[S], findings: Findings) -> S | None:
    with findings.collecting():
        return schema.read(parse_yaml(read_text(root, file), file), findings)
    return None
