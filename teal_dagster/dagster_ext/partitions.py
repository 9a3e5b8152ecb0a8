"""A project's partitions in Dagster's terms, and a run's window."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg

from teal_dagster.errors import UsageError
from teal_dagster.project.partitions import Partitions, Window

KEY_TAG = "dagster/partition"
FIRST_TAG = "dagster/asset_partition_range_start"
LAST_TAG = "dagster/asset_partition_range_end"
#: Marks a run that was asked for no window. It holds the run's key, so it lapses when a user picks another.
CATCH_UP_TAG = "teal/catch_up_to"


def catches_up(tags: Mapping[str, str]) -> bool:
    return FIRST_TAG not in tags and tags.get(CATCH_UP_TAG) == tags.get(KEY_TAG)


class Calendar:
    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        cron = {
            "hour": "0 * * * *",
            "day": "0 0 * * *",
            "week": f"0 0 * * {partitions.start.isoweekday() % 7}",
            "month": "0 0 1 * *",
        }[partitions.every]
        key_format = "%Y-%m-%d-%H:%M" if partitions.every == "hour" else "%Y-%m-%d"
        self.definition = dg.TimeWindowPartitionsDefinition(
            start=partitions.start.strftime(key_format),
            fmt=key_format,
            cron_schedule=cron,
            timezone=partitions.timezone,
        )

    def tags(self, asked: str = "", now: datetime | None = None) -> dict[str, str]:
        """Return the run tags for `KEY` or `FROM..TO`, or else for whatever is due."""
        if not asked:
            everything = self.partitions.everything(now)
            latest = self.partitions.key(self.partitions.shifted(everything.end, -1))
            return {} if everything.is_empty else {KEY_TAG: latest, CATCH_UP_TAG: latest}
        with dg.partition_loading_context(effective_dt=now or datetime.now(UTC)):
            first, _, last = (part.strip() for part in asked.partition(".."))
            for key in (first, last) if ".." in asked else (first,):
                if not self.definition.has_partition_key(key):
                    ends = self.definition.get_first_partition_key(), self.definition.get_last_partition_key()
                    known = f"The keys run from {ends[0]} to {ends[1]}." if ends[1] else "None is complete yet."
                    raise UsageError(f"'{key}' is not the key of a complete partition. {known}")
        if self._span(first).start.timestamp() > self._span(last or first).start.timestamp():
            raise UsageError(f"The range {asked} runs backwards.")
        return {KEY_TAG: first} if last in ("", first) else {FIRST_TAG: first, LAST_TAG: last}

    def window(self, tags: Mapping[str, str], now: datetime | None = None) -> Window:
        everything = self.partitions.everything(now)
        first, last = (tags.get(tag) or tags.get(KEY_TAG) for tag in (FIRST_TAG, LAST_TAG))
        if not (first and last):
            return everything
        span = self.between(self._span(first).start, self._span(last).end)
        if catches_up(tags):
            return replace(everything, end=span.end)
        whole = (
            span.start.timestamp() <= everything.start.timestamp()
            and span.end.timestamp() >= everything.end.timestamp()
        )
        return replace(span, whole=whole)

    def between(self, start: datetime, end: datetime) -> Window:
        return Window(self.partitions.start_of(start), self.partitions.start_of(end))

    def keys_in(self, window: Window) -> list[str]:
        keys, start = [], window.start
        while start.timestamp() < window.end.timestamp():
            keys.append(self.partitions.key(start))
            start = self.partitions.shifted(start, 1)
        return keys

    def _span(self, key: str) -> dg.TimeWindow:
        return self.definition.time_window_for_partition_key(key)
