"""Stops a query's clock at a test's `now`."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

from sqlglot import Dialect

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Family, SqlType
from teal_dagster.engine.unit_tests.query import edited
from teal_dagster.errors import UsageError

_INSTANT = "now now64 current_timestamp get_current_timestamp transaction_timestamp statement_timestamp clock_timestamp"
_WALL_CLOCK = "localtimestamp current_localtimestamp sysdate"
_DAYS = {"current_date": 0, "curdate": 0, "today": 0, "yesterday": -1}
_OTHERS = "current_time localtime curtime get_current_time current_localtime utc_time timeofday nowinblock ago"
_NEEDS_NO_PARENTHESES = re.compile(r"current_(date|time|timestamp)|localtime(stamp)?|utc_(date|time|timestamp)")
_CALL = re.compile(r"\s*\(\s*\d?\s*\)")
_HIDDEN = re.compile(
    r"'(now|today|tomorrow|yesterday)'\s*::\s*(date|time)|\b(date|timestamp(tz)?)\s+'(now|today|tomorrow|yesterday)'"
    r"|\bcast\s*\(\s*'(now|today|tomorrow|yesterday)'|\bage\s*\((?:[^(),]|\([^()]*\))*\)",
    re.IGNORECASE,
)


def with_clock(session: Session, text: str, now: datetime) -> str:
    """`now` is in the session's time zone."""
    if hidden := _HIDDEN.search(text):
        raise _refusal(hidden[0])
    values = _values(session, now)
    edits = []
    for token in Dialect.get_or_raise(session.backend.dialect).tokenize(text):
        word, end = text[token.start : token.end + 1].lower(), token.end + 1
        if (word not in values and word not in _OTHERS.split()) or text[: token.start].endswith("."):
            continue
        call, has_arguments = _CALL.match(text, end), text[end:].lstrip().startswith("(")
        if not (has_arguments or _NEEDS_NO_PARENTHESES.fullmatch(word)):
            continue
        if word == "unix_timestamp" and not call:
            continue
        if word not in values or (has_arguments and not call):
            raise _refusal(word + " with these arguments" * (word in values))
        edits.append((token.start, call.end() if call else end, values[word]))
    return edited(text, edits)


def _values(session: Session, now: datetime) -> dict[str, str]:
    def day(moment: datetime) -> str:
        return session.cast(session.literal(moment.date().isoformat()), session.type_name(SqlType(Family.DATE)) or "")

    plain, utc = SqlType(Family.TIMESTAMP, 6), now.astimezone(UTC)
    instant = session.moment(now, SqlType(Family.TIMESTAMPTZ, 6))
    return {
        # ClickHouse's `moment` is in UTC, and its now() is in the session's zone.
        **dict.fromkeys(_INSTANT.split(), session.moment(now, plain) if session.backend.has_layouts else instant),
        **dict.fromkeys(_WALL_CLOCK.split(), session.moment(now, plain)),
        **{name: day(now + timedelta(days=offset)) for name, offset in _DAYS.items()},
        **dict.fromkeys(("utc_timestamp", "utctimestamp"), session.moment(utc, plain)),
        "utc_date": day(utc),
        "unix_timestamp": str(int(now.timestamp())),
    }


def _refusal(what: str) -> UsageError:
    return UsageError(f"'now' cannot set the clock that {what} reads. Derive it from current_timestamp.")
