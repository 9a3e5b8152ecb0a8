"""A partitioned model's time column, and the time zone that its SQL runs in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.project.checks import Check
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model, ViewModel
from teal_dagster.project.partitions import Window, window_names
from teal_dagster.project.project import Project


def time_column(model: Model, columns: Sequence[Column]) -> Column:
    place = model.profile.at("partition_by")
    column = named_column(model.profile.partition_by, columns, "partition_by", place)
    if column.type.family not in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        raise mistake(place, f"'partition_by' needs a date or timestamp, and '{column.name}' is {column.type.name}.")
    return column


def window_condition(session: Session, model: Model, columns: Sequence[Column], window: Window) -> str:
    """Dates, and timestamps without a zone, are read as the wall clock in the partitions' time zone."""
    column = time_column(model, columns)
    # A date counts as its midnight.
    kind = SqlType(Family.TIMESTAMPTZ if column.type.family is Family.TIMESTAMPTZ else Family.TIMESTAMP, 6)
    return session.within(session.quote(column.name), kind, window.start, window.end)


def use_project_zone(project: Project, node: Model | Check, sessions: Mapping[str, Session]) -> None:
    """Make a day mean the project's day, in the node's SQL and in the views that it reads."""
    model = node if isinstance(node, Model) else project.models[node.model]
    if project.partitions and (model.profile.partition_by or any(map(window_names, node.templates))):
        views = {project.models[name].connection for name in node.reads if isinstance(project.models[name], ViewModel)}
        for name in sessions.keys() & {node.connection, *views}:
            sessions[name].use_time_zone(project.partitions.timezone)
