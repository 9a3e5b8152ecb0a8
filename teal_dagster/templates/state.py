"""What one rendering is given, and what it may spend."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from teal_dagster.templates.source import Source
from teal_dagster.templates.text import Refusal

MAX_DEPTH = 50
MAX_STEPS = 250_000
MAX_CHARACTERS = 10_000_000
MAX_DIGITS = 1000
# Handling an item of a list is far cheaper than a loop's iteration or a call.
ITEM_STEPS = 0.05
# And that is far dearer than what Python does to a character or an item by itself.
BULK_STEPS = 0.001


@dataclass(frozen=True)
class Values:
    """What a template's functions give. `this` and the results of `ref` are already quoted where they need it."""

    dialect: str
    this: str
    ref: Callable[[str], str]
    is_incremental: Callable[[], bool]
    model_fields: Callable[[], str]
    task_id: str
    task_uuid: str
    instance_uuid: str
    env: str = ""
    input: object = None
    #: Of a test's listing.
    args: Mapping[str, object] = field(default_factory=dict)
    #: What the launcher put in place of declared variables.
    variables: Mapping[str, object] = field(default_factory=dict)
    partition: tuple[str, str] | None = None
    on_env: Callable[[str, str], None] = lambda name, value: None


@dataclass
class Rendering:
    values: Values
    sources: Mapping[str, Source]  # by file; the template itself is ""
    links: Mapping[tuple[str, str], str]  # (including file, name as written) -> file
    refs: Mapping[str, object]
    variables: Mapping[str, object]  # as declared
    input: object = None
    globals: dict[str, Any] | None = None  # with the project's macros, if any are called
    has_read_env: bool = False
    depth: int = 0
    steps: float = 0
    characters: int = 0

    def spend(self, steps: float) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Refusal(f"The template takes more than {MAX_STEPS:,} loop turns and calls. Do this work in SQL.")


# Compiled code is shared between templates and threads, so it finds its rendering here.
current: ContextVar[Rendering] = ContextVar("rendering")


def check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise Refusal(f"The template makes more than {MAX_CHARACTERS:,} characters or items. Do this work in SQL.")
