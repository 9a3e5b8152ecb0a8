"""Lists and drops a project's environments."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from teal_dagster.backends.session import Session
from teal_dagster.engine.folders import environments_folder
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Record
from teal_dagster.engine.state.records import drop_with_side_tables
from teal_dagster.engine.task import command_task
from teal_dagster.project.environments import in_environment, is_env_name
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA, Relation, in_env

_RECORDS_TABLE = re.compile(rf"{BOOKKEEPING_SCHEMA}__(\w+)\.models")


@dataclass
class Environment:
    name: str
    records: list[Record] = field(default_factory=list)

    @property
    def models(self) -> list[str]:
        suffix = in_env("", self.name)
        stored = (one.stored_as for one in self.records if one.stored_as and one.code_version)
        return sorted(f"{schema.removesuffix(suffix)}.{table}" for schema, table in stored)

    @property
    def age(self) -> timedelta | None:
        """Since its last build."""
        last = max((one.built_at for one in self.records if one.built_at), default=None)
        return datetime.now(UTC) - last if last else None


def list_environments(project: Project, notify: Notify) -> list[Environment]:
    found: dict[str, Environment] = {}
    for _, session in _databases(project.production, notify):
        for name in (match[1] for one in session.relations() if (match := _RECORDS_TABLE.fullmatch(one))):
            stored = records.peek_all(session, name).values()
            # With no record, its first build failed.
            if is_env_name(name) and not (_others(project, stored) and not _ours(project, stored)):
                found.setdefault(name, Environment(name)).records += _ours(project, stored)
    for folder in environments_folder(project.root).glob("*/"):
        outputs = [Record.model_validate_json(file.read_bytes()) for file in folder.rglob(".*.teal/record")]
        found.setdefault(folder.name, Environment(folder.name)).records += outputs
    return [found[name] for name in sorted(found)]


def drop_environment(project: Project, name: str, notify: Notify) -> None:
    """Drop what has a record of this project's there, and the schemas that this leaves empty."""
    project = in_environment(project, name)
    for run, session in _databases(project, notify):
        if not session.kind(table := records.table(name)):
            continue
        stored = records.peek_all(session, name).values()
        schemas = {project.resolver.relation(model).schema for model in project.built.values()}
        for record in _ours(project, stored):
            assert record.stored_as
            schemas.add((relation := Relation(*record.stored_as, name)).schema)
            with session.turn(relation):
                drop_with_side_tables(session, relation, record)
                if record.result:
                    run.result_store.remove(record.result.path)
                records.write(session, relation, Record(), record)
        if not _others(project, stored):
            drop_with_side_tables(session, table, Record())
        for schema in filter(None, (*schemas, table.schema)):
            session.drop_schema_if_empty(schema)
    if (folder := environments_folder(project.root) / name).exists():
        shutil.rmtree(folder)


def _ours(project: Project, stored: Iterable[Record]) -> list[Record]:
    return [one for one in stored if one.project == project.name and one.stored_as]


def _others(project: Project, stored: Iterable[Record]) -> bool:
    return any(one.project not in ("", project.name) for one in stored)


def _databases(project: Project, notify: Notify) -> Iterator[tuple[Run, Session]]:
    """Give a session on each database that the project builds in."""
    homes = {home_connection(project, model) for model in project.models.values()}
    with Run(project, command_task(project)) as run:
        for name in {project.connections[name].address: name for name in sorted(homes)}.values():
            if run.backend(name).exists():
                with run.session(name, notify) as session:
                    yield run, session
