"""The tables that SQL names. SQL that sqlglot cannot parse names none."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp

# It warns of what it cannot parse by quoting the SQL, which may hold a secret.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def parse(sql: str, dialect: str) -> list[exp.Expr]:
    # On odd SQL, sqlglot raises Python's errors as well as its own.
    with suppress(Exception):
        return [tree for tree in sqlglot.parse(sql, dialect) if tree]
    return []


def tables_in(tree: exp.Expr) -> list[exp.Table]:
    """Return the tables, files and table functions, without the names that stand for a CTE."""
    return [one for one in tree.find_all(exp.Table) if one.db or one.name.lower() not in _visible_ctes(one)]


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
