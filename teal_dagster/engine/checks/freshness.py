"""The test of a source's freshness."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Family
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.partitions import moment_type
from teal_dagster.engine.results import CheckResult
from teal_dagster.project.checks import FreshnessCheck
from teal_dagster.project.findings import mistake
from teal_dagster.project.profiles import Severity
from teal_dagster.project.resolver import Relation


class FreshnessTest:
    def __init__(self, session: Session, check: FreshnessCheck, relation: Relation) -> None:
        self.session, self.check, self.relation = session, check, relation
        self.column = named_column(check.freshness.column, session.columns(relation), "freshness", check.place)
        if self.column.type.family not in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
            kind = self.column.type.name
            raise mistake(check.place, f"'freshness' needs a date or timestamp, and '{self.column.name}' is {kind}.")
        limits: dict[Severity, timedelta | None] = {
            "error": check.freshness.error_after,
            "warn": check.freshness.warn_after,
        }
        self.limits = {severity: limit for severity, limit in limits.items() if limit is not None}

    def failing_rows(self) -> str:
        return f"SELECT * FROM {self._newest} WHERE {self._is_older(min(self.limits.values()))}"

    def result(self) -> CheckResult:
        session = self.session
        tests = ", ".join(f"CASE WHEN {self._is_older(limit)} THEN 1 ELSE 0 END" for limit in self.limits.values())
        ((newest, count, *stale),) = session.rows(
            f"SELECT {session.as_text('newest')}, dated, {tests} FROM {self._newest}"
        )
        for (severity, limit), is_stale in zip(self.limits.items(), stale, strict=True):
            if is_stale:
                name = self.column.name
                why = (
                    f"its newest {name} is {newest}, over {_spelled(limit)} ago"
                    if count
                    else f"it has no row with a {name}"
                )
                return CheckResult(1, severity=severity, message=f"{self.relation} is stale: {why}.")
        return CheckResult(0)

    @property
    def _newest(self) -> str:
        name, table = self.session.quote(self.column.name), self.session.sql(self.relation)
        # Not a count, which an index could not answer. ClickHouse's greatest of no rows is 1970.
        dated = f"CASE WHEN EXISTS (SELECT 1 FROM {table} WHERE {name} IS NOT NULL) THEN 1 ELSE 0 END"
        return subquery(f"SELECT max({name}) AS newest, {dated} AS dated FROM {table}")

    def _is_older(self, limit: timedelta) -> str:
        oldest = (datetime.now(UTC) - limit).astimezone(ZoneInfo(self.check.freshness.timezone))
        return f"(dated = 0 OR newest < {self.session.moment(oldest, moment_type(self.column))})"


def _spelled(limit: timedelta) -> str:
    return str(limit).removesuffix(", 0:00:00")
