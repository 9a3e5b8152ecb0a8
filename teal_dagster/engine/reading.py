"""Finds the files and outside tables that a model reads. SQL that sqlglot cannot parse reads none."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal
from weakref import WeakKeyDictionary

import sqlglot
from sqlglot import exp

from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import backend_class
from teal_dagster.engine.task import Task
from teal_dagster.errors import ProjectError
from teal_dagster.project.handover import copy_name, handovers
from teal_dagster.project.model import Check, Model, Project
from teal_dagster.project.partitions import Window
from teal_dagster.project.rules import BOOKKEEPING_SCHEMA
from teal_dagster.project.secrets import mask

# The same for every load, so that a path with one of these in it gives one asset.
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
ANY_TASK = Task("TaskID", "TaskUUID", window=Window(_ANY_MOMENT, _ANY_MOMENT))
_SYSTEM_SCHEMAS = {"information_schema", "pg_catalog", BOOKKEEPING_SCHEMA}
_FILE_READER = re.compile(r"read_?(csv|parquet|n?d?json|xlsx|text|blob|avro)\w*|(parquet|delta|iceberg)_scan|st_read")
_FILE_NAME = re.compile(r".*\.(csv|tsv|parquet|n?d?jsonl?|xlsx)(\.gz|\.zst)?", re.IGNORECASE | re.DOTALL)
_PLAIN = re.compile(r"(?:\s|--.*\n)*+(?:select|with)\b(?:[^$\\\"`#;/]|/(?!\*))*+;?\s*")
_WORDS = re.compile(r"--.*|'[^']*'|[\w.]+|[(),]")
_CTE = re.compile(r"(\w+)\s+as\s*\(")
_CLAUSES = ("select", "from", "with", "values", "where", "group", "having", "order", "window", "qualify", "limit")
_ROW_MAKERS = ("range", "generate_series", "unnest")
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*")

# It warns of what it cannot parse by quoting the SQL, which may hold a secret.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True, order=True)
class External:
    """A file, or a table that is no model."""

    kind: Literal["file", "table"]
    #: The file's path, or the parts of the table's name.
    parts: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.parts)


def parse(sql: str, dialect: str) -> list[exp.Expr]:
    with suppress(sqlglot.errors.SqlglotError, RecursionError, ValueError):
        return [tree for tree in sqlglot.parse(sql, dialect) if tree]
    return []


def externals(project: Project, model: Model | Check) -> list[External]:
    if model not in _found:
        _found[model] = _externals(project, model)
    return _found[model]


_found: WeakKeyDictionary[Model | Check, list[External]] = WeakKeyDictionary()


def _externals(project: Project, model: Model | Check) -> list[External]:
    if isinstance(model, Model) and model.pipeline and model.output:
        return sorted({_file(node.file.path) for node in model.pipeline.needed_for(model.output.source) if node.file})
    backend = backend_class(project, model.connection)
    ours = {f"{backend.default_schema}.{copy_name(project.models[name])}".lower() for name in handovers(project, model)}
    trees, known = [], _model_names(project)
    for incremental in (False, True) if "IsIncremental" in model.template.names else (False,):
        with suppress(ProjectError):
            sql = render(project, model, ANY_TASK, is_incremental=incremental.__bool__).sql
            trees += [] if _reads_only(known, sql.lower()) else parse(sql, backend.dialect)
    read, written = set[External](), set[External]()
    for tree in trees:
        nodes = list(tree.find_all(exp.Table, exp.CTE))
        ctes = {node.alias.lower() for node in nodes if isinstance(node, exp.CTE)}
        for table in nodes:
            if isinstance(table, exp.Table) and (table.db or table.name.lower() not in ctes):
                is_read = isinstance(table.parent, exp.From | exp.Join | exp.Subquery) or table.arg_key == "using"
                (read if is_read else written).update(named_by(table, backend.default_schema))
    return sorted(one for one in read - written if one.name.lower() not in known and one.name.lower() not in ours)


def _reads_only(models: frozenset[str], sql: str) -> bool:
    """Tell at a glance that a plain query names only models and its own CTEs, as most do. In doubt, say no."""
    if not _PLAIN.fullmatch(sql):
        return False
    harmless = {*_CTE.findall(sql), *_ROW_MAKERS}
    in_from, table_is_next = [False], False
    for word in _WORDS.findall(sql):
        if word.startswith("--"):
            continue
        if table_is_next and word not in ("(", *_CLAUSES) and word not in models and word not in harmless:
            return False
        if word == "(":
            in_from.append(table_is_next)
            continue
        if word == ")":
            in_from = in_from[:-1] or [False]
        elif word in _CLAUSES:
            in_from[-1] = word == "from"
        table_is_next = word in ("from", "join") or (word == "," and in_from[-1])
    return True


@lru_cache(maxsize=4)
def _model_names(project: Project) -> frozenset[str]:
    return frozenset(name.lower() for name in project.models)


def named_by(table: exp.Table, default_schema: str) -> Iterator[External]:
    inner = table.this
    if isinstance(inner, exp.Func):
        name = inner.name if isinstance(inner, exp.Anonymous) else inner.sql_name()
        first = next(inner.iter_expressions(), None)
        if _FILE_READER.fullmatch(name.lower()) and first:
            paths = first.expressions if isinstance(first, exp.Array) else [first]
            yield from (_file(path.name) for path in paths if path.is_string)
    elif isinstance(inner, exp.Identifier) and inner.quoted and not table.db and _FILE_NAME.fullmatch(table.name):
        yield _file(table.name)
    elif table.name and table.db.lower() not in _SYSTEM_SCHEMAS and (table.db or not table.name.startswith("pg_")):
        parts = [part.name if part.args.get("quoted") else part.name.lower() for part in table.parts]
        yield External("table", tuple(map(mask, parts if table.db else [default_schema, *parts])))


def _file(path: str) -> External:
    return External("file", (mask(_URL_SECRETS.sub("", path) if "://" in path else path.removeprefix("./")),))
