"""Which upstream columns each column of a model comes from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlglot import exp
from sqlglot.lineage import lineage

from teal_dagster.engine.reading import External, named_by, parse

Origin = tuple[str | External, str]
_SCHEMA = "lineage"


def column_lineage(
    query: str,
    dialect: str,
    columns: Sequence[str],
    models: Mapping[str, str | None],
    columns_of: Callable[[str | External], list[str]],
    default_schema: str,
) -> dict[str, list[Origin]]:
    """`models` maps a relation's name in the query, in lower case and without quotes, to its model or to None."""
    trees = parse(query, dialect)
    if len(trees) != 1:
        return {}
    tree, tables = trees[0], list[list[str | External]]()
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    # Each is replaced by a plain name, so that files and copies look like any table.
    for table in list(tree.find_all(exp.Table)):
        written = ".".join(part.name for part in table.parts).lower()
        found: list[str | External] = [*named_by(table, default_schema)]
        if written in models:
            found = [name] if (name := models[written]) else []
        if found and written not in ctes:
            alias = table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(table.name or f"t{len(tables)}"))
            stand_in = exp.Table(this=exp.to_identifier(f"t{len(tables)}"), db=exp.to_identifier(_SCHEMA), alias=alias)
            stand_in.set("pivots", table.args.get("pivots"))
            table.replace(stand_in)
            tables.append(found)
    for column in tree.find_all(exp.Column):
        column.set("db", None)
    known = {f"t{at}": names for at, found in enumerate(tables) if (names := columns_of(found[0]))}
    quoted = {
        name: {exp.to_identifier(one, quoted=True).sql(dialect): "unknown" for one in names}
        for name, names in known.items()
    }
    try:
        nodes = lineage(
            None, tree, {_SCHEMA: quoted} if quoted else {}, dialect=dialect, trim_selects=False, copy=False
        )
    except Exception:  # sqlglot's optimizer raises many kinds, and none is a reason to fail a model that was built.
        return {}

    def origins(node: Any, column: str) -> list[Origin]:
        result: list[Origin] = []
        for leaf in node.walk():
            if isinstance(source := leaf.expression, exp.Table) and source.db == _SCHEMA:
                name = column if leaf.name.endswith("*") else exp.to_column(leaf.name, dialect=dialect).name
                name = next((one for one in known.get(source.name, ()) if one.lower() == name.lower()), name)
                result += [(upstream, name) for upstream in tables[int(source.name[1:])]]
        return list(dict.fromkeys(result))

    by_name = {name.lower(): node for name, node in nodes.items()}
    if len(nodes) == len(columns) and "*" not in nodes:
        by_name = dict(zip(map(str.lower, columns), nodes.values(), strict=True))
    # A star over a file, whose columns are not known, gives the rest their own names.
    return {name: origins(node, name) for name in columns if (node := by_name.get(name.lower()) or by_name.get("*"))}
