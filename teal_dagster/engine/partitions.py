"""A partitioned model's time column, and the time zone that its SQL runs in."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.project.checks import Check
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model, ViewModel
from teal_dagster.project.partitions import Partitions, Window, window_names
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation

#: Keeps a query well under ClickHouse's limit of 256 KB.
_PARTITIONS_PER_QUERY = 500


def time_column(model: Model, columns: Sequence[Column]) -> Column:
    place = model.profile.at("partition_by")
    column = named_column(model.profile.partition_by, columns, "partition_by", place)
    if column.type.family not in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        raise mistake(place, f"'partition_by' needs a date or timestamp, and '{column.name}' is {column.type.name}.")
    return column


def window_condition(session: Session, model: Model, columns: Sequence[Column], window: Window) -> str:
    """Dates, and timestamps without a zone, are read as the wall clock in the partitions' time zone."""
    return _within(session, time_column(model, columns), window)


def _within(session: Session, column: Column, window: Window) -> str:
    return session.within(session.quote(column.name), moment_type(column), window.start, window.end)


def moment_type(column: Column) -> SqlType:
    """Return the type in which to compare a column with a moment. A date counts as its midnight."""
    return SqlType(Family.TIMESTAMPTZ if column.type.family is Family.TIMESTAMPTZ else Family.TIMESTAMP, 6)


def count_by_partition(
    session: Session, relation: Relation, column: Column, partitions: Partitions, window: Window
) -> dict[str, int]:
    """Count the rows of each partition of a window."""
    bounds = [window.start]
    while bounds[-1].timestamp() < window.end.timestamp():
        bounds.append(partitions.shifted(bounds[-1], 1))
    seconds = session.epoch_seconds(session.quote(column.name), moment_type(column))
    if seconds and len(bounds) > 2:
        counts = _count_by_seconds(session, relation, column, bounds, seconds)
    else:
        counts = _count_by_search(session, relation, column, bounds)
    return dict(zip(map(partitions.key, bounds), counts, strict=False))


def _count_by_seconds(
    session: Session, relation: Relation, column: Column, bounds: Sequence[datetime], seconds: str
) -> list[int]:
    """In one scan, which groups the rows into equal spans that cross no bound."""
    has_zone = column.type.family is Family.TIMESTAMPTZ
    marks = [int((bound if has_zone else bound.replace(tzinfo=UTC)).timestamp()) for bound in bounds]
    span = math.gcd(*(mark - marks[0] for mark in marks)) or 1
    inside = _within(session, column, Window(bounds[0], bounds[-1]))
    rows = f"SELECT floor(({seconds} - ({marks[0]})) / {span}) AS _teal_at FROM {session.sql(relation)} WHERE {inside}"
    counts = [0] * (len(bounds) - 1)
    for at, count in _grouped(session, rows):
        counts[bisect_right(marks, marks[0] + at * span, hi=len(counts)) - 1] += count
    return counts


def _count_by_search(session: Session, relation: Relation, column: Column, bounds: Sequence[datetime]) -> list[int]:
    """By the same comparisons that replace the rows."""

    def between(first: int, end: int) -> str:
        return _within(session, column, Window(bounds[first], bounds[end]))

    def position(first: int, end: int) -> str:
        """A binary search, so that a row costs few comparisons."""
        if (middle := (first + end) // 2) == first:
            return str(first)
        return f"CASE WHEN {between(first, middle)} THEN {position(first, middle)} ELSE {position(middle, end)} END"

    counts = [0] * (len(bounds) - 1)
    for first in range(0, len(counts), _PARTITIONS_PER_QUERY):
        end = min(first + _PARTITIONS_PER_QUERY, len(counts))
        rows = f"SELECT {position(first, end)} AS _teal_at FROM {session.sql(relation)} WHERE {between(first, end)}"
        for at, count in _grouped(session, rows):
            counts[at] = count
    return counts


def _grouped(session: Session, rows: str) -> list[tuple[int, int]]:
    found = session.rows(f"SELECT _teal_at, count(*) FROM ({rows}) AS q GROUP BY _teal_at")
    return [(int(at), int(count)) for at, count in found]


def uses_project_zone(node: Model | Check, model: Model) -> bool:
    return bool(model.profile.partition_by) or any(map(window_names, node.templates))


def use_project_zone(project: Project, node: Model | Check, sessions: Mapping[str, Session]) -> None:
    """Make a day mean the project's day, in the node's SQL and in the views that it reads."""
    model = node if isinstance(node, Model) else project.models[node.model]
    if project.partitions and uses_project_zone(node, model):
        views = {project.models[name].connection for name in node.reads if isinstance(project.models[name], ViewModel)}
        for name in sessions.keys() & {node.connection, *views}:
            sessions[name].use_time_zone(project.partitions.timezone)
