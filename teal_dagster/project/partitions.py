"""A project's time partitions."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ValidationInfo, field_validator

from teal_dagster.errors import did_you_mean
from teal_dagster.project.sections import AnyCase, Section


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

    def everything(self, now: datetime | None = None) -> Window:
        """Return the window from `start` to the end of the last complete partition."""
        zone = ZoneInfo(self.timezone)
        end = (now or datetime.now(UTC)).astimezone(zone).replace(minute=0, second=0, microsecond=0)
        if self.every != "hour":
            days = {"day": 0, "week": (end.weekday() - self.start.weekday()) % 7, "month": end.day - 1}[self.every]
            end = end.replace(hour=0, fold=0) - timedelta(days=days)
        start = self.start.replace(tzinfo=zone)
        return Window(start, max(start, end), whole=True)
