"""The schedules and sensors in profile.yaml."""

from __future__ import annotations

from typing import Self

from pydantic import PositiveInt, field_validator, model_validator

from teal_dagster.project.partitions import TimeZone
from teal_dagster.project.sections import Many, Section


class Trigger(Section):
    name: str
    select: Many[str] = ("*",)
    enabled: bool = True
    #: Build only what is out of date.
    changed: bool = False


class Schedule(Trigger):
    cron: str
    timezone: TimeZone = "UTC"

    @field_validator("cron")
    @classmethod
    def _fires(cls, line: str) -> str:
        from croniter import CroniterError, croniter

        try:
            if len(line.split()) == 5 or line.startswith("@"):
                croniter(line).get_next()
                return " ".join(line.split())
        except CroniterError:
            pass
        raise ValueError(f"'cron' must be minute, hour, day, month and weekday, such as \"0 2 * * *\", not '{line}'.")


class Sensor(Trigger):
    files: Many[str] = ()
    query: str = ""
    connection: str = ""
    #: Seconds between ticks.
    interval: PositiveInt = 30

    @model_validator(mode="after")
    def _watches_one_thing(self) -> Self:
        if bool(self.files) == bool(self.query):
            raise ValueError(f"The sensor '{self.name}' needs either 'files' or 'query'.")
        return self
