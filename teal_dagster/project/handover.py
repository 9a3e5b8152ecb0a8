"""What a `Ref` hands over: nothing but a name, a copy, or an incremental's new rows."""

from __future__ import annotations

from enum import Enum

from teal_dagster.project.model import Check, Model, Project


class Handover(Enum):
    #: The consumer reads the relation where it is.
    NONE = "none"
    RELATION = "relation"
    #: What a Python asset returned, or a script's last statement.
    RESULT = "result"
    #: The batches of a framed incremental that this consumer has not received.
    NEW_ROWS = "new rows"


def handover(project: Project, consumer: Model | Check, producer: Model) -> Handover:
    python = isinstance(consumer, Model) and consumer.kind == "raw"
    persists = isinstance(consumer, Model) and consumer.profile.persist_inputs
    framed = producer.profile.is_data_framed and (python or persists)
    elsewhere = python or not project.same_database(consumer.connection, producer.connection)
    if not producer.in_database or (
        producer.kind == "custom" and producer.profile.is_data_framed and (framed or elsewhere)
    ):
        return Handover.RESULT
    # These take their query as the whole state, of all time or of a window.
    needs_all = isinstance(consumer, Model) and consumer.kind == "incremental" and not consumer.adds_to_history
    if framed and producer.appends and not needs_all:
        return Handover.NEW_ROWS
    return Handover.RELATION if framed or elsewhere else Handover.NONE


def handovers(project: Project, consumer: Model | Check) -> dict[str, Handover]:
    """Return the upstreams whose rows travel to the consumer."""
    found = {name: handover(project, consumer, project.models[name]) for name in consumer.reads}
    return {name: how for name, how in found.items() if how is not Handover.NONE}


def takers(project: Project, producer: Model, how: Handover) -> list[Model]:
    consumers = (project.models[name] for name in project.downstreams[producer.name])
    return [one for one in consumers if producer.name in one.reads and handover(project, one, producer) is how]


def copy_name(producer: Model) -> str:
    return f"tmp_{producer.stage}_{producer.table}"
