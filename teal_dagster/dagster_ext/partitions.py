"""A project's partitions in Dagster's terms, and a run's window."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import dagster as dg

from teal_dagster.errors import UsageError
from teal_dagster.project.partitions import Partitions, Window

KEY_TAG = "dagster/partition"
FIRST_TAG = "dagster/asset_partition_range_start"
LAST_TAG = "dagster/asset_partition_range_end"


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
        """Return the run tags for `KEY` or `FROM..TO`, or else for all complete partitions."""
        with dg.partition_loading_context(effective_dt=now or datetime.now(UTC)):
            earliest, latest = self.definition.get_first_partition_key(), self.definition.get_last_partition_key()
            first, _, last = (part.strip() for part in asked.partition(".."))
            for key in (first, last) if ".." in asked else (first,) if asked else ():
                if not self.definition.has_partition_key(key):
                    known = f"The keys run from {earliest} to {latest}." if latest else "None is complete yet."
                    raise UsageError(f"'{key}' is not the key of a complete partition. {known}")
        if asked and self._span(first).start.timestamp() > self._span(last or first).start.timestamp():
            raise UsageError(f"The range {asked} runs backwards.")
        if asked and last in ("", first):
            return {KEY_TAG: first}
        return {FIRST_TAG: first or earliest, LAST_TAG: last or latest} if earliest and latest else {}

    def latest_key(self, now: datetime) -> str | None:
        with dg.partition_loading_context(effective_dt=now):
            return self.definition.get_last_partition_key()

    def window(self, tags: Mapping[str, str], now: datetime | None = None) -> Window:
        everything = self.partitions.everything(now)
        first, last = (tags.get(tag) or tags.get(KEY_TAG) for tag in (FIRST_TAG, LAST_TAG))
        if not (first and last):
            return everything
        span = self.between(self._span(first).start, self._span(last).end)
        whole = (
            span.start.timestamp() <= everything.start.timestamp()
            and span.end.timestamp() >= everything.end.timestamp()
        )
        return Window(span.start, span.end, whole)

    def between(self, start: datetime, end: datetime) -> Window:
        zone = ZoneInfo(self.partitions.timezone)
        return Window(datetime.fromtimestamp(start.timestamp(), zone), datetime.fromtimestamp(end.timestamp(), zone))

    def _span(self, key: str) -> dg.TimeWindow:
        return self.definition.time_window_for_partition_key(key)
