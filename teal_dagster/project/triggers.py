"""The schedules and sensors in profile.yaml."""

from __future__ import annotations

import re
from typing import Self

from pydantic import PositiveInt, field_validator, model_validator

from teal_dagster.project.partitions import TimeZone
from teal_dagster.project.sections import Many, Section

#: What croniter takes but Dagster's older copy of it does not: `15W`, `5-1#2`, and `R`, which is new on each load.
_NOT_IN_DAGSTER = re.compile(r"\dw|w\d|\br\b|\d-\w+#|-\d+#", re.IGNORECASE)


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

        for part in filter(_NOT_IN_DAGSTER.search, line.split()):
            raise ValueError(f"A schedule cannot run on '{part}' in '{line}'. Use numbers, names, *, ranges and steps.")
        try:
            if len(line.split()) == 5 or line.startswith("@"):
                cron = croniter(line)
                cron.get_next()
                # Dagster refuses 30 February even when a weekday makes the line fire.
                if cron.expanded[2:4] not in ([[30], [2]], [[31], [2]]):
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
    #: Seconds that a tick may take. Dagster gives up on one after 60, but leaves its query running.
    timeout: PositiveInt = 45

    @model_validator(mode="after")
    def _watches_one_thing(self) -> Self:
        if bool(self.files) == bool(self.query):
            raise ValueError(f"The sensor '{self.name}' needs either 'files' or 'query'.")
        return self
