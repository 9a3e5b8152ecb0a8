"""Compares an environment's models with production's, or any two models."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from teal_dagster.backends.duckdb.python import in_memory
from teal_dagster.backends.session import Session, temporary_name
from teal_dagster.engine.columns import find_column
from teal_dagster.engine.diff.compare import compare
from teal_dagster.engine.diff.results import TableDiff
from teal_dagster.engine.environments import Comparison
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.renames import in_production
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.task import Task
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.upstreams import upstream_of
from teal_dagster.errors import TealError, did_you_mean
from teal_dagster.project.handover import Handover
from teal_dagster.project.model import VALID_FROM, Model
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import Relation
from teal_dagster.project.selection import select

_Side = tuple[Run, Model]


@dataclass(frozen=True)
class DiffReport:
    #: What the two sides are called.
    before: str
    after: str
    tables: list[TableDiff]
    notes: list[str] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return any(table.differs for table in self.tables)


def diff_environment(
    project: Project, task: Task, selections: Sequence[str], key: Sequence[str], notify: Notify
) -> DiffReport:
    chosen = select(project, selections or ["*"])
    comparison = Comparison(project, task, chosen, notify)
    placed = comparison.placed()
    models = [model for model in comparison.models if model.name in chosen]
    with Run(project.production, task) as production, Run(placed, task) as environment:
        found = [
            _diff(model.name, (production, _as_stored(production, model, notify)), (environment, model), key, notify)
            for model in models
            if model.name not in placed.borrowed
        ]
    unbuilt = ", ".join(model.name for model in models if model.name in placed.borrowed & comparison.affected)
    notes = [f"Not compared, since the environment has not built them from this code: {unbuilt}."] if unbuilt else []
    return DiffReport("production", project.env, [one for one in found if one], notes)


def _as_stored(production: Run, model: Model, notify: Notify) -> Model:
    """Production may still have a renamed model under its former name."""
    home = home_connection(production.project, model)
    if not (model.former and production.backend(home).exists()):
        return model
    with production.session(home, notify) as session:
        return in_production(production.project, session, model)


def diff_models(run: Run, first: Model, second: Model, key: Sequence[str], notify: Notify) -> DiffReport:
    found = _diff(f"{first.name} and {second.name}", (run, first), (run, second), key, notify)
    if not found or found.rows_before is None:
        raise TealError(f"{(first if found else second).name} has no stored rows. Build it first.")
    return DiffReport(first.name, second.name, [found])


def _diff(name: str, before: _Side, after: _Side, key: Sequence[str], notify: Notify) -> TableDiff | None:
    """Return None if the second has no rows to compare, as a script may not."""
    run, model = after
    homes = [one.connection for _, one in (before, after) if one.in_database]
    written = {one.connection for one in run.project.built.values()}
    # Rows from elsewhere go to the database that takes them best.
    home = max(
        homes,
        key=lambda one: (one in written, run.backend(one).dialect == "duckdb", run.backend(one).transactional_ddl),
        default="",
    )
    names = {one for one in homes if one == home or not run.project.same_database(one, home)}
    files = [side[1].name for side in (before, after) if _is_file(side, notify)]
    with errors_in(model.file), ExitStack() as stack:
        sessions = stack.enter_context(run.sessions(names, notify, create=False))
        session = sessions[home] if home else stack.enter_context(in_memory())
        old, new = (
            _brought(side, sessions.get(side[1].connection, session), session, notify)
            if side[1].in_database or side[1].name in files
            else None
            for side in (before, after)
        )
        if not new:
            return None
        columns = session.columns(new)
        if not old:
            added = {column.name: column.type.name for column in columns}
            return TableDiff(name, None, rows := session.count(new), added, added_rows=rows)
        if unknown := next((one for one in key if not find_column(one, columns)), None):
            hint = did_you_mean(unknown, [column.name for column in columns])
            raise TealError(f"--key names '{unknown}', which is no column of {model.name}.{hint}")
        return compare(session, name, old, new, key or _key_of(model) or _key_of(before[1]))


def _key_of(model: Model) -> Sequence[str]:
    fields = model.profile.primary_key_fields
    return [*fields, VALID_FROM] if model.profile.strategy == "scd2" else fields


def _is_file(side: _Side, notify: Notify) -> bool:
    return upstream_of(*side, notify).is_file


def _brought(side: _Side, source: Session, target: Session, notify: Notify) -> Relation | None:
    """Return where the target session can read a model's rows, or None if it has none."""
    upstream = upstream_of(*side, notify)
    if not upstream.exists(source):
        return None
    with upstream.rows(source, Handover.RESULT) as rows:
        if isinstance(rows, Rows) and rows.session is target and rows.relation.schema:
            return rows.relation
        return rows.copy_to(target, temporary_name())
