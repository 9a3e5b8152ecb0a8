"""The tables that SQL names. SQL that sqlglot cannot parse names none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp

from teal_dagster.project.paths import FILE_NAME
from teal_dagster.project.sqlglot_log import quietly

_FILE_READER = re.compile(r"read_?(csv|parquet|n?d?json|xlsx|text|blob|avro)\w*|(parquet|delta|iceberg)_scan|st_read")


@quietly()
def parse(sql: str, dialect: str) -> list[exp.Expr]:
    # On odd SQL, sqlglot raises Python's errors as well as its own.
    with suppress(Exception):
        return [tree for tree in sqlglot.parse(sql, dialect) if tree]
    return []


def tables_in(tree: exp.Expr) -> list[exp.Table]:
    """Return the tables, files and table functions, without the names that stand for a CTE."""
    return [one for one in tree.find_all(exp.Table) if one.db or one.name.lower() not in _visible_ctes(one)]


def file_paths(table: exp.Table, *, all_or_none: bool = True) -> list[str]:
    """Return the files that a table stands for. Only those that are written as plain text can be known."""
    inner = table.this
    if not isinstance(inner, exp.Func):
        is_file = (
            isinstance(inner, exp.Identifier) and inner.quoted and not table.db and FILE_NAME.fullmatch(table.name)
        )
        return [table.name] if is_file else []
    name = inner.name if isinstance(inner, exp.Anonymous) else inner.sql_name()
    first = next(inner.iter_expressions(), None)
    if not (_FILE_READER.fullmatch(name.lower()) and first):
        return []
    paths = first.expressions if isinstance(first, exp.Array) else [first]
    plain = [path.name for path in paths if path.is_string]
    return plain if len(plain) == len(paths) or not all_or_none else []


def _visible_ctes(node: exp.Expr) -> Iterator[str]:
    """A CTE sees those before it, and all of its clause only if that is recursive."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            ctes = parent.expressions if parent.recursive else parent.expressions[: node.index]
        else:
            clause = parent.args.get("with_")
            ctes = clause.expressions if clause and clause is not node else []
        yield from (cte.alias.lower() for cte in ctes)
        node = parent
