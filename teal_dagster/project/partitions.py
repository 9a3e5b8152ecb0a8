"""A project's time partitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ValidationInfo, field_validator

from teal_dagster.errors import UsageError, did_you_mean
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
    #: Where the partitions begin that were not complete when the run began.
    complete_until: datetime | None = None

    @property
    def complete_end(self) -> datetime:
        return min(self.end, self.complete_until or self.end, key=datetime.timestamp)

    @property
    def is_complete(self) -> bool:
        return self.complete_end.timestamp() == self.end.timestamp()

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
    #: Whether a run with no window also builds the partition that is under way.
    include_current: bool = False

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

    def named(self, asked: str, now: datetime | None = None) -> Window:
        """Read `KEY` or `FROM..TO`. The last key that it takes is that of the partition under way."""
        now = now or datetime.now(UTC)
        complete, current = self.complete(now), self.start_of(now)
        starts = []
        for key in (part.strip() for part in asked.split("..", 1)):
            start = self._start_named(key)
            if not (start and complete.start.timestamp() <= start.timestamp() <= current.timestamp()):
                known = f"The keys run from {self.key(complete.start)} to {self.key(current)}."
                has_begun = complete.start.timestamp() <= current.timestamp()
                known = known if has_begun else f"The first is {self.key(complete.start)}."
                raise UsageError(f"'{key}' is not the key of a partition that has begun. {known}")
            starts.append(start)
        if starts[0].timestamp() > starts[-1].timestamp():
            raise UsageError(f"The range {asked} runs backwards.")
        return Window(starts[0], self.shifted(starts[-1], 1), complete_until=complete.end)

    def _start_named(self, key: str) -> datetime | None:
        try:
            moment = datetime.fromisoformat(key)
            start = self.start_of(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.timezone)))
        except (OverflowError, ValueError):
            return None
        return start if self.key(start) == key else None

    def complete(self, now: datetime | None = None) -> Window:
        """Return the window from `start` to the end of the last complete partition."""
        return self._up_to(self.start_of(now or datetime.now(UTC)))

    def everything(self, now: datetime | None = None) -> Window:
        """Return all that a run with no window may build."""
        now = now or datetime.now(UTC)
        complete = self.complete(now)
        window = self._up_to(self.shifted(self.start_of(now), 1)) if self.include_current else complete
        return replace(window, complete_until=complete.end)

    def _up_to(self, end: datetime) -> Window:
        start = self.start.replace(tzinfo=ZoneInfo(self.timezone))
        return Window(start, max(start, self.outside_repeated_hour(end, -1)), whole=True)

    def due(self, everything: Window, built_until: datetime, lookback: int) -> Window:
        """Return the partitions after the newest that was built complete, and the last `lookback` complete ones."""
        try:
            again = self.shifted(everything.complete_end, -lookback)
            start = min(self.start_of(built_until), again, key=datetime.timestamp)
        except (OverflowError, ValueError):
            return everything
        return replace(everything, start=max(everything.start, self.outside_repeated_hour(start, -1)), whole=False)
