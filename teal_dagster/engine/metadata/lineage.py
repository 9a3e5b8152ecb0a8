"""Which upstream columns each column of a model comes from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlglot import Dialect, MappingSchema, exp
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import build_scope

from teal_dagster.engine.metadata.sources import named_by
from teal_dagster.engine.results import ExternalSource, Lineage
from teal_dagster.project.table_names import parse, tables_in

_SCHEMA = "_teal_lineage"


def column_lineage(
    query: str,
    dialect: str,
    columns: Sequence[str],
    models: Mapping[str, str | None],
    columns_of: Callable[[str | ExternalSource], list[str]],
    default_schema: str,
) -> Lineage:
    """`models` maps a relation's name in the query, in lower case and without quotes, to its model or to None."""
    trees = parse(query, dialect)
    if len(trees) != 1:
        return {}
    language = Dialect.get_or_raise(dialect)
    tree, tables = trees[0], list[list[str | ExternalSource]]()
    for column in tree.find_all(exp.Column):
        column.args.pop("db", None)
        column.args.pop("catalog", None)
    for table in tables_in(tree):
        written = ".".join(part.name for part in table.parts).lower()
        written = written if table.db or written in models else f"{default_schema}.{written}"
        found: list[str | ExternalSource] = [name] if (name := models.get(written)) else []
        if found := found if written in models else [*named_by(table, default_schema)]:
            _stand_in(table, f"t{len(tables)}")
            tables.append(found)

    def as_compared(name: str) -> str:
        return language.normalize_identifier(exp.Identifier(this=name, quoted=True)).name

    known = {f"t{at}": {as_compared(name): name for name in columns_of(found[0])} for at, found in enumerate(tables)}
    shapes = {table: dict.fromkeys(names, "unknown") for table, names in known.items() if names}
    schema = MappingSchema({_SCHEMA: shapes} if shapes else None, dialect=language, normalize=False)
    tree = qualify(tree, language, schema=schema, validate_qualify_columns=False, quote_identifiers=False)
    traced = lineage(None, tree, schema, dialect=language, scope=build_scope(tree), trim_selects=False, copy=False)

    def origins(node: Any, column: str) -> list[tuple[str | ExternalSource, str]]:
        result: list[tuple[str | ExternalSource, str]] = []
        for leaf in node.walk():
            if isinstance(source := leaf.expression, exp.Table) and source.db == _SCHEMA:
                written = leaf.name.partition(".")[2]
                name = written[1:-1].replace(written[0] * 2, written[0]) if written[:1] in ('"', "`") else written
                name = column if name in ("", "*") else known[source.name].get(name, name)
                result += [(upstream, name) for upstream in tables[int(source.name[1:])]]
        return list(dict.fromkeys(result))

    by_name = {name.lower(): node for name, node in traced.items()}
    if len(traced) == len(columns) and "*" not in traced:
        # The database has its own names for expressions without an alias.
        stored = [name.lower() for name in columns]
        unnamed = [node for name, node in by_name.items() if name not in stored]
        by_name |= dict(zip([name for name in stored if name not in by_name], unnamed, strict=False))
    # A star over a file, whose columns are not known, gives the rest their own names.
    return {name: origins(root, name) for name in columns if (root := by_name.get(name.lower()) or by_name.get("*"))}


def _stand_in(table: exp.Table, name: str) -> None:
    """Give a table a plain name, so that files and copies look like any other."""
    table.set("alias", table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(table.name or name)))
    table.set("this", exp.Identifier(this=name, quoted=False))
    table.set("db", exp.Identifier(this=_SCHEMA, quoted=False))
    table.set("catalog", None)
