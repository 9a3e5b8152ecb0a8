"""The mistakes that show only across files."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from teal_dagster.errors import Place, UsageError, did_you_mean
from teal_dagster.loader.disabled import is_disabled
from teal_dagster.project.connections import Connection
from teal_dagster.project.findings import Findings
from teal_dagster.project.handover import handovers
from teal_dagster.project.model import Model
from teal_dagster.project.paths import MODELS
from teal_dagster.project.profiles import ModelProfile, ProjectProfile, TestProfile
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA
from teal_dagster.project.selection import select
from teal_dagster.project.triggers import Sensor, Trigger
from teal_dagster.templates.functions import SOURCE_PREFIX


def check_refs(
    refs: Mapping[str, Place], models: Collection[str], disabled: Mapping[str, ModelProfile], findings: Findings
) -> None:
    for name, place in refs.items():
        if name not in models and name in disabled:
            findings.error(place, is_disabled(name, disabled[name]))
        elif name not in models and name.startswith(SOURCE_PREFIX):
            source = name.removeprefix(SOURCE_PREFIX)
            declared = [one.removeprefix(SOURCE_PREFIX) for one in models if one.startswith(SOURCE_PREFIX)]
            hint = did_you_mean(source, declared, "Declare it under 'sources' in profile.yaml.")
            findings.error(place, f"No source is named '{source}'.{hint}")
        elif name not in models:
            hint = did_you_mean(name, models, f"A model stage.name is the file {MODELS}/<stage>/<name>.sql.")
            findings.error(place, f"No model is named '{name}'.{hint}")


def check_connection(
    profile: ProjectProfile | ModelProfile | TestProfile | Sensor, known: Collection[str], findings: Findings
) -> None:
    if profile.connection and profile.connection not in known:
        hint = did_you_mean(profile.connection, known, f"The connections are: {', '.join(known)}.")
        findings.error(profile.at("connection"), f"No connection is named '{profile.connection}'.{hint}")


def report_cycle(cycle: list[str], models: Mapping[str, Model], findings: Findings) -> None:
    links = [(models[user], used) for user, used in pairwise(cycle)]
    by_tests = [
        (model, used)
        for model, used in links
        if used not in (*model.reads, *model.hook_refs, *model.profile.raw_upstreams)
    ]
    model, used = (by_tests or links)[0]
    message = f"These models depend on each other: {' -> '.join(cycle)}. Remove one of the links."
    if by_tests:
        remedy = "Give the test 'blocking: false'."
        message = f"A blocking test on '{model.name}' reads '{used}', which is built after it. {remedy}"
    elif len(links) == 1:
        message = f"'{used}' refers to itself. Write {{{{ this() }}}} to read its stored rows."
    findings.error(model.upstreams[used], message)


def check_triggers(project: Project, findings: Findings) -> None:
    names: dict[str, Place] = {}
    triggers: list[Trigger] = [*project.schedules, *project.sensors]
    for trigger in triggers:
        if not re.fullmatch(r"[\w-]+", trigger.name, re.ASCII):
            findings.error(trigger.at("name"), "A schedule's or sensor's name is letters, digits, '_' and '-'.")
        elif (other := names.get(name := trigger.name.replace("-", "_"))) is not None:
            findings.error(trigger.at("name"), f"The name '{trigger.name}' is taken, at {other}.")
        else:
            names[name] = trigger.at("name")
        for selection in trigger.select:
            try:
                select(project, [selection])
            except UsageError as error:
                findings.error(trigger.at("select", selection), str(error))


def check_copy_names(project: Project, findings: Findings) -> None:
    """`a_b.c` and `a.b_c` would both be copied to tmp_a_b_c."""
    for consumer in project.nodes:
        copies: dict[str, str] = {}
        stored_name = project.connections[consumer.connection].backend.stored_name
        for name in handovers(project, consumer):
            copy = stored_name(project.resolver.copy_name(project.models[name])).lower()
            if (other := copies.setdefault(copy, name)) != name:
                both = " and ".join(sorted((name, other)))
                findings.error(Place(consumer.file), f"The copies of {both} are both named {copy}. Rename one.")


def check_names(models: Iterable[Model], connections: Mapping[str, Connection], findings: Findings) -> None:
    """Tables, views and indexes share the names of a schema, after the database has folded and cut them."""
    taken: dict[tuple[object, ...], tuple[str, Place, Model]] = {}
    for model in models:
        if model.stage.lower() == BOOKKEEPING_SCHEMA:
            findings.error(Place(model.file), f"The schema '{BOOKKEEPING_SCHEMA}' is reserved. Rename the stage.")
        if (connection := connections.get(model.connection)) is None or not model.has_relation:
            continue
        backend = connection.backend
        if problem := backend.name_problem(connection.config, model.stage, model.table):
            findings.error(Place(model.file), problem)
        names = [(model.table, f"model '{model.name}'", Place(model.file))]
        names += [(backend.index_name(one.name), f"index '{one.name}'", place) for one, place in model.indexes.items()]
        for name, what, place in names:
            key = (connection.address, backend.stored_name(model.stage).lower(), backend.stored_name(name).lower())
            if key in taken:
                other, where, owner = taken[key]
                remedy = "Rename one."
                if model.is_built and not owner.is_built and name == model.table:
                    remedy = f'If they are one table, remove the source and write Ref("{model.name}").'
                findings.error(place, f"The {what} and the {other} ({where}) get one name in the database. {remedy}")
            taken[key] = (what, place, model)
