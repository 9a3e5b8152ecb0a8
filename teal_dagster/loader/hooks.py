"""Reads the hooks in models' profiles, and refuses the hooks and grants that cannot work."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from teal_dagster.project.findings import Findings
from teal_dagster.project.hooks import Hook
from teal_dagster.project.model import Model, ScriptModel
from teal_dagster.project.project import Project
from teal_dagster.templates import Templates


def with_hooks(model: Model, templates: Templates, findings: Findings) -> Model:
    if not (hooks := tuple(_read(model, templates))):
        return model
    upstreams = dict(model.upstreams)
    for hook in hooks:
        findings.errors += hook.template.problems
        upstreams = {**hook.template.refs, **upstreams}
    return replace(model, hooks=hooks, upstreams=upstreams)


def _read(model: Model, templates: Templates) -> Iterator[Hook]:
    for when in ("before", "after"):
        for text in getattr(model.profile, when):
            place = model.profile.at(when, text)
            # Blank lines give it its lines in the file. A text of several lines begins below its `|`.
            above = (place.line or 1) - ("\n" not in text)
            yield Hook(when, place, templates.parse(place.file, "\n" * above + text))


def check_hooks_and_grants(project: Project, model: Model, findings: Findings) -> None:
    connection, profile = project.connections[model.connection], model.profile
    backend = connection.backend
    if not model.in_database:
        for key in sorted(profile.model_fields_set & {"before", "after", "grants"}):
            findings.error(profile.at(key), f"'{key}' needs a model in a database, and this one is {model.kind}.")
        return
    if profile.grants and not backend.has_grants:
        why = f"'grants' is for PostgreSQL and MySQL, and this model is on {connection.type_name}. Remove it."
        findings.error(profile.at("grants"), why)
    for hook in model.hooks:
        # A script writes in place. Any other model may need a swap, which commits.
        in_place = backend.transactional_ddl or isinstance(model, ScriptModel)
        if profile.atomic and not (in_place and backend.can_roll_back(hook.template.text)):
            findings.error(hook.place, no_hook_rollback(connection.type_name, hook))
        for name, place in hook.template.refs.items():
            other = project.models[name]
            if not (other.has_relation and project.same_database(other.connection, model.connection)):
                findings.error(place, f"A hook can refer only to its own database, and {name} is not stored there.")
            elif name in hook.template.since:
                findings.error(place, "A hook reads all rows of a source. Remove 'since'.")
    if model.hooks and profile.retries and not profile.atomic:
        findings.error(profile.at("retries"), "Hooks with 'atomic: false' cannot have 'retries': they would run twice.")


def no_hook_rollback(type_name: str, hook: Hook) -> str:
    return f"{type_name} cannot roll this '{hook.when}' hook back with the rows. To accept that, set 'atomic: false'."
