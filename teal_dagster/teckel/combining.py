"""Transformations with more than one source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import sqlglot
from sqlglot import exp

from teal_dagster.datafiles.sql import quote
from teal_dagster.project.sqlglot_log import quietly
from teal_dagster.teckel.expressions.values import constant_sql
from teal_dagster.teckel.fields import Fields
from teal_dagster.teckel.step import Step, listed

_JOINS = {
    "inner": "INNER",
    "left": "LEFT",
    "right": "RIGHT",
    "outer": "FULL",
    "cross": "CROSS",
    "left_semi": "SEMI",
    "left_anti": "ANTI",
}


def _side_by_side(step: Step, assets: Sequence[str]) -> str:
    """Select all their columns. A name that several have becomes `asset.column`."""
    if any(step.shapes[asset] is None for asset in assets):
        return listed(f"{quote(asset)}.*" for asset in assets)
    pairs = [(asset, name) for asset in assets for name in step.columns(asset)]
    times = Counter(name.lower() for _, name in pairs)
    return listed(
        f"{quote(asset)}.{quote(name)}" + (f" AS {quote(f'{asset}.{name}')}" if times[name.lower()] > 1 else "")
        for asset, name in pairs
    )


def _conditions(step: Step, fields: Fields, *, optional: bool = False) -> list[str]:
    return [step.sql(source, place) for source, place in fields.items("on", optional=optional)]


def join(step: Step) -> str:
    shown = [step.fields.name("left")]
    clauses = [step.table(shown[0])]
    for right in step.fields.entries("right", "name type on"):
        name, kind = right.name("name"), _JOINS[right.choice("type", _JOINS)]
        if name in shown:
            raise right.error(
                "name", "E-JOIN-001", f"'{name}' is in this join twice. Give it a second name with 'select'."
            )
        step.scope = [*shown, name]
        conditions = _conditions(step, right, optional=kind == "CROSS")
        if kind == "CROSS" and conditions:
            raise right.error("on", "E-X-VALUE", "A cross join takes 'on: []'.")
        clauses.append(f"{kind} JOIN {step.table(name)}{' ON ' * bool(conditions)}{' AND '.join(conditions)}")
        shown += [] if kind in ("SEMI", "ANTI") else [name]
    return f"SELECT {_side_by_side(step, shown)} FROM {' '.join(clauses)}"


def as_of_join(step: Step) -> str:
    fields = step.fields
    left, right = step.scope = [fields.name("left"), fields.name("right")]
    mine, theirs = (
        f"{quote(asset)}.{quote(step.column_name(fields.value(key), fields.at(key), asset))}"
        for asset, key in ((left, "leftAsOf"), (right, "rightAsOf"))
    )
    direction, exact = (
        fields.choice("direction", ("backward", "forward", "nearest"), "backward"),
        fields.flag("allowExactMatches", True),
    )
    kind, conditions = (
        _JOINS[fields.choice("type", ("inner", "left"), "left")],
        _conditions(step, fields, optional=True),
    )
    columns, comparison = _side_by_side(step, step.scope), ("<" if direction == "backward" else ">") + "=" * exact
    if direction != "nearest" and "tolerance" not in fields:
        matching = " AND ".join([*conditions, f"{theirs} {comparison} {mine}"])
        return f"SELECT {columns} FROM {step.table(left)} ASOF {kind} JOIN {step.table(right)} ON {matching}"
    distance = f"greatest({mine}, {theirs}) - least({mine}, {theirs})"
    conditions.append(
        f"{theirs} {comparison} {mine}"
        if direction != "nearest"
        else f"({theirs} <> {mine} OR {exact} AND {theirs} = {mine})"
    )
    conditions += [f"{distance} <= {step.expression('tolerance')}"] if "tolerance" in fields else []
    closest = (
        f"SELECT * FROM {step.table(right)} WHERE {' AND '.join(conditions)} ORDER BY {distance}, {theirs} LIMIT 1"
    )
    return f"SELECT {columns} FROM {step.table(left)} {kind} JOIN LATERAL ({closest}) AS {quote(right)} ON true"


def _set_operation(step: Step, operator: str, assets: Sequence[str], keep_repeats: bool) -> str:
    fields = step.fields
    by_name, fill = fields.flag("byName", False), fields.flag("allowMissingColumns", False)
    operator += " ALL" * fields.flag("all", keep_repeats)
    if len(assets) < 2:
        raise fields.error("sources", "E-LIST-001", "'sources' needs at least two assets.")
    if fill and not by_name:
        raise fields.error("allowMissingColumns", "E-SCHEMA-001", "'allowMissingColumns' needs 'byName: true'.")
    lists = ["*"] * len(assets)
    if by_name:
        names = {name.lower(): name for asset in reversed(assets) for name in step.columns(asset)}
        order = [names[name] for name in dict.fromkeys(one.lower() for asset in assets for one in step.columns(asset))]
        if not fill and (odd := [name for name in order if not all(step.find(name, asset) for asset in assets)]):
            raise fields.error("byName", "E-SCHEMA-001", f"Not every source has {listed(odd)}.")
        lists = [
            listed(f"{quote(name) if step.find(name, asset) else 'NULL'} AS {quote(name)}" for name in order)
            for asset in assets
        ]
    _check_types(step, assets, by_name)
    return f" {operator} ".join(
        f"SELECT {terms} FROM {step.table(asset)}" for terms, asset in zip(lists, assets, strict=True)
    )


def _check_types(step: Step, assets: Sequence[str], by_name: bool) -> None:
    """DuckDB would turn a number into text to match text."""
    seen: dict[object, str] = {}
    for asset in assets:
        for position, (name, kind) in enumerate((step.shapes[asset] or {}).items()):
            first = seen.setdefault(name.lower() if by_name else position, str(kind))
            if (first == "VARCHAR") != (str(kind) == "VARCHAR") and '"NULL"' not in (first, str(kind)):
                raise step.fields.error("", "E-SCHEMA-001", f"'{name}' is {kind} in '{asset}', and {first} before it.")


def _sources(step: Step) -> list[str]:
    return [Fields.checked_name(*item) for item in step.fields.items("sources")]


def union(step: Step) -> str:
    return _set_operation(step, "UNION", _sources(step), True)


def intersect(step: Step) -> str:
    return _set_operation(step, "INTERSECT", _sources(step), False)


def except_(step: Step) -> str:
    return _set_operation(step, "EXCEPT", [step.fields.name("left"), step.fields.name("right")], False)


@quietly()
def sql(step: Step) -> str:
    """The query is DuckDB's, and goes to it as written."""
    query = step.fields.text("query").strip().rstrip(";")
    try:
        (tree,) = sqlglot.parse(query, "duckdb")
    except (sqlglot.errors.SqlglotError, ValueError) as error:
        raise step.fields.error(
            "query", "E-EXPR-001", f"'query' must be one query: {str(error).splitlines()[0]}"
        ) from None
    if not isinstance(tree, exp.Query | exp.Pivot) or tree.find(exp.DML, exp.Into):
        raise step.fields.error("query", "E-EXPR-001", "'query' must be one query that changes nothing.")
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)} | {asset.lower() for asset in step.scope}
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and (table.db or table.name.lower() not in ctes):
            raise step.fields.error(
                "query", "E-REF-001", f"The query reads '{table.name}', which is not among its 'views'."
            )
    renamed = [
        f"{quote(asset)} AS (FROM {step.tables[asset]})" for asset in step.scope if step.tables[asset] != quote(asset)
    ]
    return f"{f'WITH {listed(renamed)} ' if renamed else ''}SELECT * FROM ({query}\n)"


def scd2(step: Step) -> str:
    fields = step.fields
    current, incoming = fields.name("current"), fields.name("incoming")
    start, end, flag = (quote(fields.text(key)) for key in ("startDateColumn", "endDateColumn", "currentFlagColumn"))
    keys, tracked = (
        [quote(step.column_name(*item, incoming)) for item in fields.items(key)]
        for key in ("keyColumns", "trackColumns")
    )
    same_key = " AND ".join([f"c.{flag}", *(f"c.{name} = i.{name}" for name in keys)])
    unchanged = " AND ".join(f"c.{name} IS NOT DISTINCT FROM i.{name}" for name in tracked)
    old, new = f"{step.tables[current]} AS c", f"{step.tables[incoming]} AS i"
    closing = f"EXISTS (FROM {new} WHERE {same_key} AND NOT ({unchanged}))"
    return (
        f"SELECT c.* REPLACE (CASE WHEN {closing} THEN now() ELSE c.{end} END AS {end}, "
        f"c.{flag} AND NOT {closing} AS {flag}) "
        f"FROM {old} UNION ALL BY NAME SELECT i.*, now() AS {start}, true AS {flag} FROM {new} "
        f"WHERE NOT EXISTS (FROM {old} WHERE {same_key} AND {unchanged})"
    )


def merge(step: Step) -> str:
    """One full join, in which each row takes the first action that applies to it."""
    fields = step.fields
    target, source = step.scope = [fields.name("target"), fields.name("source")]
    on, row, other = " AND ".join(_conditions(step, fields)), f"{quote(target)}._teal_row", f"{quote(source)}._teal_row"
    cases = {
        "whenMatched": (f"{row} IS NOT NULL AND {other} IS NOT NULL", ("update", "delete")),
        "whenNotMatched": (f"{row} IS NULL", ("insert",)),
        "whenNotMatchedBySource": (f"{other} IS NULL", ("update", "delete")),
    }
    actions = [
        (
            f"{when} AND {step.expression('condition', one) if 'condition' in one else 'true'}",
            one.choice("action", kinds),
            one,
        )
        for key, (when, kinds) in cases.items()
        for one in fields.entries(key, "action condition set star", optional=True)
    ]
    terms = []
    for name in step.columns(target):
        kept = f"{quote(target)}.{quote(name)}"
        choices = " ".join(
            f"WHEN {when} THEN {_assigned(step, one, name) or kept}" for when, kind, one in actions if kind != "delete"
        )
        terms.append(f"{f'CASE {choices} ELSE {kept} END' if choices else kept} AS {quote(name)}")
    stays = " ".join(f"WHEN {when} THEN {kind != 'delete'}" for when, kind, _ in actions)
    twice = constant_sql(f"{fields.place}: E-X-MERGE: A row of '{target}' matches more than one of '{source}'.")
    numbered = [
        f"(SELECT *, row_number() OVER () AS _teal_row FROM {step.tables[one]}) AS {quote(one)}" for one in step.scope
    ]
    return (
        f"SELECT {listed(terms)} FROM {numbered[0]} FULL JOIN {numbered[1]} ON {on} "
        f"QUALIFY CASE WHEN {row} IS NOT NULL AND count(*) OVER (PARTITION BY {row}) > 1 THEN error({twice}) "
        f"{stays} ELSE {row} IS NOT NULL END"
    )


def _assigned(step: Step, action: Fields, column: str) -> str | None:
    target, source = step.scope
    if action.flag("star", False):
        return f"{quote(source)}.{quote(step.column_name(column, action.place, source))}"
    action.value("set")
    values = action.mapping("set")
    names = {step.column_name(name, values.at(name), target): name for name in values.block}
    return step.expression(names[column], values) if column in names else None
