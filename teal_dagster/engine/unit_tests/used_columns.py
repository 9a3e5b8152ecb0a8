"""The columns that a query takes from inputs whose columns nobody has told us."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from teal_dagster.backends.types import Family, SqlType
from teal_dagster.engine.unit_tests.query import Query

_ON_NUMBERS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Sum, exp.Avg, exp.Round, exp.Abs)
_ON_TRUTHS = (exp.Where, exp.And, exp.Or, exp.Not)


def used_columns(
    query: Query, has: Mapping[str, Collection[str]], unknown: Collection[str]
) -> dict[str, dict[str, SqlType]]:
    """For each `unknown` input, return the columns that are used, each with a guess at its type."""
    inputs = {id(read.node): read.name for read in query.reads}
    found: dict[str, dict[str, SqlType]] = {name: {} for name in unknown}

    def origins(scope: Scope, table: str, name: str, seen: tuple[Scope, ...]) -> Iterator[str | None]:
        """Yield the inputs that may have the column, and None for what is no input."""
        for alias, (node, source) in scope.selected_sources.items():
            if table and alias.lower() != table.lower():
                continue
            if not isinstance(source, Scope):
                yield inputs.get(id(node))
            elif not isinstance(inner := source.expression, exp.Query) or name in map(
                str.lower, [*inner.named_selects, *source.outer_columns]
            ):
                yield None
            elif inner.is_star and source not in seen:
                yield from origins(source, "", name, (*seen, source))

    with suppress(SqlglotError):
        for scope in traverse_scope(query.tree) if query.tree and unknown else ():
            aliases = {one.alias.lower(): one for one in scope.expression.expressions if isinstance(one, exp.Alias)}
            for column in scope.find_all(exp.Column):
                name = column.name.lower()
                is_alias = not column.table and name in aliases and column.find_ancestor(exp.Alias) is not aliases[name]
                if is_alias or column.is_star:
                    continue
                places = list(origins(scope, column.table, name, ()))
                owners = [one for one in places if one and name in has.get(one, ())]
                if not owners and None not in places:
                    owners = [one for one in places if one and one in unknown][:1]
                for owner in (one for one in owners if one in unknown):
                    spelled = column.name if column.this.args.get("quoted") or query.dialect == "clickhouse" else name
                    if (kind := _guess(column)).family is not Family.TEXT or spelled not in found[owner]:
                        found[owner][spelled] = kind
    return found


def _guess(column: exp.Column) -> SqlType:
    parent = column.parent
    if isinstance(parent, _ON_TRUTHS) or (isinstance(parent, exp.If) and parent.this is column):
        return SqlType(Family.BOOLEAN)
    beside = list(parent.iter_expressions()) if isinstance(parent, exp.Predicate | exp.Coalesce) else []
    is_number = isinstance(parent, _ON_NUMBERS) or any(one.is_number for one in beside)
    return SqlType(Family.INTEGER, 32) if is_number else SqlType(Family.TEXT)
