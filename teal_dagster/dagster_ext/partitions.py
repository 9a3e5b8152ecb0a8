"""A project's partitions in Dagster's terms, and a run's window."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import dagster as dg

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
            # Not otherwise, or automation conditions and backfills would build each partition as it begins.
            end_offset=int(partitions.include_current),
        )

    def tags(self, asked: str = "", now: datetime | None = None) -> dict[str, str]:
        """Return the run tags for `KEY` or `FROM..TO`, or else for whatever is due."""
        if not asked:
            everything = self.partitions.everything(now)
            latest = self.partitions.key(self.partitions.shifted(everything.end, -1))
            return {} if everything.is_empty else {KEY_TAG: latest, CATCH_UP_TAG: latest}
        return self._tags_of(self.partitions.named(asked, now))

    def latest_tags(self, now: datetime | None = None) -> dict[str, str]:
        """Return the run tags for the last complete partition, and the current one if the project includes that."""
        everything = self.partitions.everything(now)
        start = max(everything.start, self.partitions.shifted(everything.complete_end, -1), key=datetime.timestamp)
        return self._tags_of(replace(everything, start=start))

    def _tags_of(self, window: Window) -> dict[str, str]:
        first, _, last = self.partitions.keys(window).partition("..")
        return {FIRST_TAG: first, LAST_TAG: last} if last else {KEY_TAG: first}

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
            and span.end.timestamp() >= everything.complete_end.timestamp()
        )
        return replace(span, whole=whole, complete_until=everything.complete_until)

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
