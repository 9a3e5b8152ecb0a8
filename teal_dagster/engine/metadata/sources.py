"""Finds the files and outside tables that a model reads. SQL that sqlglot cannot parse reads none."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from weakref import WeakKeyDictionary

from sqlglot import exp

from teal_dagster.engine.rendering import render
from teal_dagster.engine.results import ExternalSource
from teal_dagster.engine.run import backend_class
from teal_dagster.engine.task import Task
from teal_dagster.errors import ProjectError
from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.handover import handovers
from teal_dagster.project.model import Model, SqlModel
from teal_dagster.project.partitions import Window
from teal_dagster.project.plain_query import qualified_tables
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA
from teal_dagster.project.table_names import file_paths, parse, tables_in
from teal_dagster.secrets import mask_name, mask_path
from teal_dagster.teckel.model import OutputModel

# The same for every load, so that a path with one of these in it gives one asset.
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
ANY_TASK = Task("TaskID", "TaskUUID", window=Window(_ANY_MOMENT, _ANY_MOMENT))
_SYSTEM_SCHEMAS = {"information_schema", "pg_catalog", BOOKKEEPING_SCHEMA}
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*")


def stored_beside(project: Project, node: Model | Check, names: Iterable[str]) -> list[str]:
    """Return those of the models that SQL on the node's connection can read by their own names."""
    models = (project.models[name] for name in names)
    return [one.name for one in models if one.in_database and project.same_database(one.connection, node.connection)]


def external_sources(project: Project, model: Model | Check) -> list[ExternalSource]:
    if model not in _found:
        _found[model] = _externals(project.production, model)
    return _found[model]


_found: WeakKeyDictionary[Model | Check, list[ExternalSource]] = WeakKeyDictionary()


def _externals(project: Project, model: Model | Check) -> list[ExternalSource]:
    if isinstance(model, OutputModel):
        return sorted({_file(node.file.path) for node in model.pipeline.needed_for(model.output.source) if node.file})
    if not isinstance(model, SqlModel | SqlCheck):
        return []
    backend = backend_class(project, model.connection)
    ours = {
        f"{backend.default_schema}.{project.resolver.copy_name(project.models[name])}".lower()
        for name in handovers(project, model)
    }
    trees, known = [], _table_names(project, project.connections[model.connection].address)
    for incremental in (False, True) if "IsIncremental" in model.template.names else (False,):
        with suppress(ProjectError):
            sql = render(project, model, ANY_TASK, is_incremental=incremental.__bool__).text
            plain = qualified_tables(sql)
            trees += [] if plain is not None and plain.keys() <= known else parse(sql, backend.dialect)
    read, written = set[ExternalSource](), set[ExternalSource]()
    for tree in trees:
        for table in tables_in(tree):
            is_read = isinstance(table.parent, exp.From | exp.Join | exp.Subquery) or table.arg_key == "using"
            (read if is_read else written).update(named_by(table, backend.default_schema))
    return sorted(one for one in read - written if one.name.lower() not in known and one.name.lower() not in ours)


@lru_cache(maxsize=16)
def _table_names(project: Project, address: Hashable) -> frozenset[str]:
    """Name the models and declared sources of one database."""
    here = (one for one in project.models.values() if project.connections[one.connection].address == address)
    return frozenset(f"{one.stage}.{one.table}".lower() for one in here)


def as_external(source: Model) -> ExternalSource:
    return ExternalSource("table", (source.stage.lower(), source.table.lower()))


def named_by(table: exp.Table, default_schema: str) -> Iterator[ExternalSource]:
    if isinstance(table.this, exp.Func) or file_paths(table):
        yield from map(_file, file_paths(table, all_or_none=False))
    elif table.name and table.db.lower() not in _SYSTEM_SCHEMAS and (table.db or not table.name.startswith("pg_")):
        parts = [part.name if part.args.get("quoted") else part.name.lower() for part in table.parts]
        yield ExternalSource("table", tuple(map(mask_name, parts if table.db else [default_schema, *parts])))


def _file(path: str) -> ExternalSource:
    return ExternalSource(
        "file", (mask_path(_URL_SECRETS.sub("", path) if "://" in path else path.removeprefix("./")),)
    )
