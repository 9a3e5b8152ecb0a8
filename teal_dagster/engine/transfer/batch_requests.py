"""Decides which of a producer's batches a consumer gets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from teal_dagster.engine import advice
from teal_dagster.engine.state.record import EVERYTHING, BatchLog, Receipt
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model


@dataclass(frozen=True)
class BatchRequest:
    """What a consumer says of itself when it asks for new rows."""

    consumer: Model
    receipt: Receipt | None = None
    #: Its table does not exist.
    missing: bool = False
    #: It is being built from nothing on purpose.
    starts_over: bool = False
    #: All its receipts, of which one may be under a former name of the producer.
    received: Mapping[str, Receipt] = field(default_factory=dict)


@dataclass(frozen=True)
class Delivery:
    #: The batches after `start` and up to `end`. With `start` as EVERYTHING, all that the producer holds now.
    start: int
    end: int
    receipt: Receipt | None = None
    #: Whether the rows take the place of all that the consumer has had before.
    starts_over: bool = False
    more_wait: bool = False

    @property
    def is_empty(self) -> bool:
        return self.start == self.end


def next_delivery(store: BatchStore, request: BatchRequest) -> Delivery:
    log, consumer, relayed = store.log, request.consumer, not store.producer.appends
    from_nothing = request.missing or request.starts_over
    if log is None:
        return Delivery(EVERYTHING if from_nothing or relayed else 0, 0)
    former = (name for name in log.former_names if name not in store.project.models)
    earlier = (request.received[name] for name in former if name in request.received)
    request = replace(request, receipt=request.receipt or next(earlier, None))
    start, end = EVERYTHING if from_nothing else _last_received(store, log, request), log.batch
    starts_over = start == EVERYTHING and (from_nothing or log.rebuilt or bool(request.receipt))
    if relayed and start == EVERYTHING:
        start = _all_of_a_relay(store.producer, log, request)
    # Two builds of a relay may hold the same key, which one merge would refuse.
    # Two batches may hold the same group, of which the later must replace the earlier.
    strategy = consumer.profile.strategy
    if (strategy == "replace" or (relayed and strategy == "merge")) and start != EVERYTHING:
        end = min(end, start + 1)
    if store.position(consumer) is None:
        store.subscribe(consumer, log.batch if start == EVERYTHING else start)
    receipt = Receipt(epoch=log.epoch, batch=end, token=log.tokens.get(end, ""))
    return Delivery(start, end, receipt, starts_over, more_wait=end < log.batch)


def _last_received(store: BatchStore, log: BatchLog, request: BatchRequest) -> int:
    """The consumer has rows of its own to keep."""
    consumer, receipt, producer = request.consumer, request.receipt, store.producer.name
    if receipt and receipt.epoch == log.epoch:
        if not log.pruned <= receipt.batch <= log.batch or log.tokens.get(receipt.batch, "") != receipt.token:
            raise TealError(
                f"The batches of {producer} no longer follow on from the last one received, as when a database was "
                f"restored from a backup. {_remedy(store.producer, consumer)}"
            )
        return receipt.batch
    known = store.position(consumer)
    if not (receipt or (log.rebuilt and known == EVERYTHING)):
        return log.batch if known is None else known
    if consumer.repeats_rows:
        raise TealError(
            f"{producer} was rebuilt from nothing, so its rows would be appended twice. "
            f"{_remedy(store.producer, consumer)} If its database is new on every run, make it a table."
        )
    return EVERYTHING


def _all_of_a_relay(relay: Model, log: BatchLog, request: BatchRequest) -> int:
    if log.pruned < log.first:
        return log.pruned
    if log.batch > log.first and (request.receipt or request.starts_over):
        raise TealError(
            f"{relay.name} holds only its latest batches, so {request.consumer.name} cannot be built from nothing "
            f"without it. Run {advice.full_refresh(relay.name + '+')}."
        )
    return EVERYTHING


def _remedy(producer: Model, consumer: Model) -> str:
    if consumer.manages_own_table:
        return f"To take all its rows again, run `teal-dagster truncate {consumer.name}`."
    selection = consumer.name if producer.appends else f"{producer.name}+"
    return f"To take all its rows again, run {advice.full_refresh(selection)}."
