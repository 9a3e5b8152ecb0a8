"""A project's time partitions."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ValidationInfo, field_validator

from teal_dagster.errors import did_you_mean
from teal_dagster.project.sections import AnyCase, Section
from teal_dagster.templates import Template

_TICK = timedelta(microseconds=1)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones(), "Write one such as UTC or Europe/Berlin.")
        raise ValueError(f"'timezone' names the unknown time zone '{name}'.{hint}") from None
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


@dataclass(frozen=True)
class Window:
    """From `start` up to but without `end`, both in the partitions' time zone."""

    start: datetime
    end: datetime
    #: Whether it spans all complete partitions.
    whole: bool = False

    @property
    def is_empty(self) -> bool:
        return self.start.timestamp() >= self.end.timestamp()


def window_names(template: Template) -> set[str]:
    return template.names.keys() & {"PartitionStart", "PartitionEnd"}


def splits_repeated_hour(moment: datetime) -> bool:
    """Tell whether some time on the wall clock comes both before and after this moment."""

    def is_repeated(one: datetime) -> bool:
        return one.replace(fold=0).timestamp() < one.replace(fold=1).timestamp()

    return is_repeated(moment) and bool(moment.fold or is_repeated(moment - _TICK))


class Partitions(Section):
    every: AnyCase[Literal["hour", "day", "week", "month"]]
    start: datetime
    timezone: TimeZone = "UTC"

    @field_validator("start", mode="before")
    @classmethod
    def _on_a_boundary(cls, text: object, info: ValidationInfo) -> datetime:
        try:
            start = datetime.fromisoformat(str(text))
        except ValueError:
            raise ValueError(f"'start' must be a date such as 2024-01-31, not '{text}'.") from None
        every = info.data.get("every", "hour")
        if start.tzinfo:
            raise ValueError("'start' is a local time in 'timezone', so it takes no offset.")
        if start.time() != time(start.hour if every == "hour" else 0) or (every == "month" and start.day != 1):
            raise ValueError(f"'start' must be the beginning of {'an hour' if every == 'hour' else f'a {every}'}.")
        return start

    def start_of(self, moment: datetime) -> datetime:
        """Return the start of the partition that holds a moment."""
        local = moment.astimezone(UTC).astimezone(ZoneInfo(self.timezone)).replace(minute=0, second=0, microsecond=0)
        if self.every == "hour":
            return local
        days = {"day": 0, "week": (local.weekday() - self.start.weekday()) % 7, "month": local.day - 1}[self.every]
        # Where the clocks skip midnight, this is still the day's first instant, and its wall clock equals the date.
        return local.replace(hour=0, fold=0) - timedelta(days=days)

    def shifted(self, start: datetime, count: int) -> datetime:
        """Return the start of the partition that lies so many after the one that begins at `start`."""
        if self.every == "hour":
            return self.start_of(start.astimezone(UTC) + timedelta(hours=count))
        if self.every == "month":
            years, month = divmod(start.month - 1 + count, 12)
            return start.replace(year=start.year + years, month=month + 1)
        return start + timedelta(days=count * (7 if self.every == "week" else 1))

    def outside_repeated_hour(self, boundary: datetime, step: int) -> datetime:
        """Move a boundary back or forth until each time on the wall clock lies on one side of it."""
        while splits_repeated_hour(boundary):
            boundary = self.shifted(boundary, step)
        return boundary

    def key(self, start: datetime) -> str:
        if self.every != "hour":
            return f"{start:%Y-%m-%d}"
        return f"{start:%Y-%m-%d-%H:%M}" + (f"{start:%z}" if start.fold else "")

    def keys(self, window: Window) -> str:
        """Spell a window as `--partition` takes it."""
        first, last = self.key(window.start), self.key(self.shifted(window.end, -1))
        return first if first == last else f"{first}..{last}"

    def everything(self, now: datetime | None = None) -> Window:
        """Return the window from `start` to the end of the last complete partition."""
        start = self.start.replace(tzinfo=ZoneInfo(self.timezone))
        end = self.outside_repeated_hour(self.start_of(now or datetime.now(UTC)), -1)
        return Window(start, max(start, end), whole=True)

    def due(self, everything: Window, built_until: datetime, lookback: int) -> Window:
        """Return the partitions after the newest that was built, and the last `lookback`."""
        try:
            start = min(self.start_of(built_until), self.shifted(everything.end, -lookback), key=datetime.timestamp)
        except (OverflowError, ValueError):
            return everything
        return Window(max(everything.start, self.outside_repeated_hour(start, -1)), everything.end)
