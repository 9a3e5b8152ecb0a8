"""What a `Ref` hands over: nothing but a name, a copy, or an incremental's new rows."""

from __future__ import annotations

from enum import Enum
from functools import lru_cache

from teal_dagster.project.checks import Check
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model, ScriptModel
from teal_dagster.project.project import Project


class Handover(Enum):
    #: The consumer reads the relation where it is.
    NONE = "none"
    RELATION = "relation"
    #: What a Python asset returned, or a script's last statement.
    RESULT = "result"
    #: The batches of a framed incremental, or of a relay, that this consumer has not received.
    NEW_ROWS = "new rows"


def handover(project: Project, consumer: Model | Check, producer: Model) -> Handover:
    if since_column(consumer, producer.name):
        return Handover.RELATION
    how = _as_declared(project, consumer, producer)
    if isinstance(consumer, Model) and producer.name in relays(project) and _passes_on(project, producer, consumer):
        return Handover.NEW_ROWS if consumer.accumulates or consumer.name in relays(project) else how
    return how


def since_column(consumer: Model | Check, producer: str) -> str:
    """Name the column by which the consumer asks only for the newer rows, if it does."""
    return next((template.since[producer] for template in consumer.templates if producer in template.since), "")


def _as_declared(project: Project, consumer: Model | Check, producer: Model) -> Handover:
    python = isinstance(consumer, Model) and consumer.language == "python"
    persists = isinstance(consumer, Model) and consumer.profile.persist_inputs
    framed = producer.profile.is_data_framed and (python or persists)
    elsewhere = python or not project.same_database(consumer.connection, producer.connection)
    if not producer.in_database or (
        isinstance(producer, ScriptModel) and producer.profile.is_data_framed and (framed or elsewhere)
    ):
        return Handover.RESULT
    # These take their query as the whole state, of all time or of a window.
    needs_all = isinstance(consumer, Model) and consumer.is_incremental and not consumer.adds_to_history
    if framed and producer.appends and not needs_all:
        return Handover.NEW_ROWS
    return Handover.RELATION if framed or elsewhere else Handover.NONE


@lru_cache(maxsize=16)
def relays(project: Project) -> frozenset[str]:
    """Name the models that hold only their latest batches, and lie on the way to one that must get each once.

    Each build of such a relay is itself a batch.
    """
    takes_batches = [
        consumer.name
        for producer in project.models.values()
        if producer.appends and producer.profile.is_data_framed
        for consumer in _readers(project, producer)
        if _as_declared(project, consumer, producer) is Handover.NEW_ROWS and not since_column(consumer, producer.name)
    ]
    links: dict[str, list[Model]] = {}

    def next_in_line(name: str) -> list[str]:
        model = project.models[name]
        links[name] = [one for one in _readers(project, model) if _passes_on(project, model, one)]
        return [one.name for one in links[name]]

    reached = reach(takes_batches, next_in_line)
    found: set[str] = set()
    for name in filter(reached.__contains__, reversed(list(project.models))):
        if any(one.accumulates or one.name in found for one in links[name]):
            found.add(name)
    return frozenset(found)


def _passes_on(project: Project, model: Model, reader: Model) -> bool:
    """Whether what the reader gets from the model is only what the model's latest build made."""
    if isinstance(model, ScriptModel):
        return _as_declared(project, reader, model) is Handover.RESULT
    return model.has_relation and not (model.is_incremental or model.uses("this"))


def _readers(project: Project, producer: Model) -> list[Model]:
    after = (project.models[name] for name in project.downstreams[producer.name])
    return [one for one in after if producer.name in one.reads]


def handovers(project: Project, consumer: Model | Check) -> dict[str, Handover]:
    """Return the upstreams whose rows travel to the consumer."""
    found = {name: handover(project, consumer, project.models[name]) for name in consumer.reads}
    return {name: how for name, how in found.items() if how is not Handover.NONE}


def consumers_of(project: Project, producer: Model, how: Handover) -> list[Model]:
    return [one for one in _readers(project, producer) if handover(project, one, producer) is how]
