"""What we store about a model, and how earlier formats of it are read."""

from __future__ import annotations

import uuid
from datetime import UTC, date, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 2
#: In place of a batch number: the consumer is owed all of the producer's rows.
EVERYTHING = -1
ResultKind = Literal["frame", "value", "none"]


def new_token() -> str:
    return uuid.uuid4().hex[:12]


def today() -> date:
    return datetime.now(UTC).date()


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Receipt(Stored):
    """The last batch that a consumer has stored."""

    epoch: str
    batch: int
    token: str = ""


class Subscription(Stored):
    """How far one consumer is known to have come."""

    batch: int
    project: str
    seen: date


class BatchLog(Stored):
    """A producer's account of its batches."""

    #: Changes whenever the producer starts from nothing.
    epoch: str
    #: Whether this epoch replaced rows that consumers may hold.
    rebuilt: bool = False
    #: The batch with which the epoch began, and the latest.
    first: int = 0
    batch: int = 0
    #: The rows of every batch after this one are still stored.
    pruned: int = 0
    #: A random mark for each batch. A database that is restored from a backup uses the same numbers again.
    tokens: dict[int, str] = Field(default_factory=dict)
    subscriptions: dict[str, Subscription] = Field(default_factory=dict)
    #: The names under which consumers may still keep their receipts, the latest first.
    former_names: tuple[str, ...] = ()


class TombstoneLog(Stored):
    """A change feed's account of the keys that it has deleted."""

    table: str
    #: The key's, and then `latest_by`.
    columns: tuple[str, ...]
    #: Tombstones with a higher number are those of a build that was never published.
    build: int


class SavedResult(Stored):
    """Where the newest result of a Python asset lies."""

    kind: ResultKind
    #: The local folder that held all results when it was saved, and its path below that.
    base: str
    path: str
    #: Of its rows or its value.
    digest: str = ""
    #: For each other connection, a digest of the database that it stood for.
    databases: dict[str, str] = Field(default_factory=dict)


class Analysis(Stored):
    """What a piece of SQL reads, besides the project's models."""

    tables: tuple[tuple[str, ...], ...] = ()
    files: tuple[str, ...] = ()
    #: Those that only a database's catalog can vouch for.
    unknown_functions: tuple[str, ...] = ()
    #: Why it may read more than this.
    doubt: str = ""
    #: Whether the task's name is more than a stamp in the select list.
    uses_task: bool = False


class Fingerprint(Stored):
    """All that a build's rows, or a test's result, depended on."""

    #: A digest of the rendered SQL and of the profile keys that shape rows.
    code: str
    analysis: Analysis = Analysis()
    settings: str = ""
    task: str = ""
    window: tuple[float, float] | None = None
    #: The marks of each table, view and file that it read, and of what it wrote.
    inputs: dict[str, str] = Field(default_factory=dict)
    output: str = ""


class BlockedRows(Stored):
    """The first of the rows that failed a blocking test. They were rolled back, so no table holds them."""

    at: datetime
    count: int
    columns: list[str]
    #: Masked, and with long values cut.
    sample: list[list[str | None]]


class Annotations(Stored):
    """What we have put on a relation besides its rows."""

    #: Of the grants, descriptions and declared types that are in force. Empty if there are none.
    digest: str = ""
    #: The roles that could not read it until we let them.
    granted: tuple[str, ...] = ()
    #: A digest of each comment of ours, by its column. The relation's own is under "".
    comments: dict[str, str] = Field(default_factory=dict)


class Swap(Stored):
    """A record that becomes true with a swap of tables, which may or may not have happened."""

    proof: str
    old: Record
    new: Record


class Record(Stored):
    materialization: str = ""
    code_version: str = ""
    #: The project that built it, and the schema and name of its relation.
    project: str = ""
    stored_as: tuple[str, str] | None = None
    #: In an environment: a digest of the code that it was built from, its ancestors' included, and when that was.
    ancestry: str = ""
    built_at: datetime | None = None
    #: The indexes that are ours, by name.
    indexes: dict[str, Any] = Field(default_factory=dict)
    annotations: Annotations = Annotations()
    #: By producer.
    received: dict[str, Receipt] = Field(default_factory=dict)
    side_tables: tuple[str, ...] = ()
    #: The latest runs that wrote it, so that a retry can tell whether its first try committed.
    runs: tuple[str, ...] = ()
    batch_log: BatchLog | None = None
    tombstones: TombstoneLog | None = None
    #: By the command `truncate` or `drop`.
    emptied: bool = False
    #: By `drop`, so whatever has its name now is not ours.
    dropped: bool = False
    #: The name that it has taken over, or found nothing under.
    renamed_from: str = ""
    #: The key of the record that takes over from this one, while its tables are being renamed.
    moving_to: str = ""
    #: The end of the newest partition that was built complete, and of the newest that was built incomplete.
    built_until: datetime | None = None
    incomplete_until: datetime | None = None
    result: SavedResult | None = None
    fingerprint: Fingerprint | None = None
    #: Follows the rows, for Dagster.
    data_version: str = ""
    #: In the one record of a project's tests: what each last passed on.
    passes: dict[str, Fingerprint] = Field(default_factory=dict)
    #: In that record too: the rows on which each blocking test last failed.
    blocked: dict[str, BlockedRows] = Field(default_factory=dict)
    pending: Swap | None = None

    @classmethod
    def parse(cls, version: int, materialization: str, code_version: str, state: dict[str, Any]) -> Record:
        fields = _from_format_1(state) if version == 1 else state
        return cls.model_validate({"materialization": materialization, "code_version": code_version, **fields})

    @property
    def state(self) -> str:
        """All but the fields that have columns of their own."""
        return self.model_dump_json(exclude={"materialization", "code_version"}, exclude_defaults=True)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    fields = dict(state)
    if run := fields.pop("run", None):
        fields["runs"] = [run]
    if log := fields.pop("ledger", None):
        delivered = log["delivered"]
        # Under the consumer's bare name, until that consumer next runs.
        subscriptions = {name: Subscription(batch=batch, project="", seen=today()) for name, batch in delivered.items()}
        pruned = max(log["first"], min(delivered.values(), default=log["batch"]))
        fields["batch_log"] = {**log, "pruned": pruned, "subscriptions": subscriptions}
    if swap := fields.get("pending"):
        fields["pending"] = {**swap, **{side: Record.parse(1, **swap[side]) for side in ("old", "new")}}
    return fields
