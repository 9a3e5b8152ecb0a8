"""The table engines that a profile may name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from teal_dagster.project.profiles import ModelProfile

_FORMS = re.compile(
    r"(MergeTree)(?:\(\))?"
    r"|(ReplacingMergeTree)(?:\((\w*)\))?"
    r"|(SummingMergeTree)(?:\((\w*|\(\w+(?:,\w+)*\))\))?"
)


@dataclass(frozen=True)
class Engine:
    name: str = "MergeTree"
    columns: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Engine | None:
        found = _FORMS.fullmatch(re.sub(r"\s*([(),])\s*", r"\1", text.strip()) or "MergeTree")
        if not found:
            return None
        name, *columns = re.findall(r"\w+", found[0])
        return cls(name, tuple(columns))

    @property
    def folds(self) -> bool:
        """Whether it makes one row of those with the same sort key."""
        return self.name != "MergeTree"

    @property
    def has_version(self) -> bool:
        return self.name == "ReplacingMergeTree" and bool(self.columns)


def engine_problem(profile: ModelProfile) -> str | None:
    """Return the rest of a sentence about an `engine` under which a build would not give the right rows."""
    if not (engine := Engine.parse(profile.engine)):
        return (
            "must be MergeTree, ReplacingMergeTree, ReplacingMergeTree(column), SummingMergeTree or "
            f"SummingMergeTree((columns)), not '{profile.engine}'. For another, write a `custom` script."
        )
    if not engine.folds:
        return None
    folding = f"is {engine.name}, which makes one row of those with the same 'order_by'"
    if profile.strategy not in (("append", "merge") if engine.name == "ReplacingMergeTree" else ("append",)):
        return f"{folding}, so it cannot go with 'strategy: {profile.strategy}'. Use MergeTree."
    if not profile.order_by:
        return f"{folding}, so it needs that key."
    # Rows that we replace apart from each other must never become one.
    apart = profile.primary_key_fields if profile.strategy == "merge" else filter(None, [profile.partition_by])
    for name in (name for name in apart if name not in profile.order_by):
        return f"{folding}, so that key must list '{name}'."
    return None
