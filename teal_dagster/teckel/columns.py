"""Transformations that change columns and keep the rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from teal_dagster.datafiles.sql import quote
from teal_dagster.teckel.expressions import casts, syntax
from teal_dagster.teckel.expressions.dialect import read_type
from teal_dagster.teckel.expressions.json_values import json_pointer
from teal_dagster.teckel.expressions.values import Value, constant_sql, duckdb_type
from teal_dagster.teckel.fields import Fields, Primitive, primitive
from teal_dagster.teckel.step import Step, listed

_BOUND = re.compile(r"(unbounded|\d+) (preceding|following)|current row")
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)")
_SCHEMA_KEYS = "name dataType nullable default"


def is_numeric(kind: Any) -> bool:
    return bool(_NUMERIC.fullmatch(str(kind)))


def select(step: Step) -> str:
    return f"SELECT {step.select_list('columns')} FROM {step.source}"


def add(step: Step) -> str:
    """Each column sees those added before it."""
    asset, query = step.scope[0], ""
    for one in step.fields.entries("columns", "name expression"):
        name = one.text("name")
        query = step.with_columns({name: step.expression("expression", one)})
        shape = step.shapes[asset]
        step.shapes = {**step.shapes, asset: shape and {**shape, step.find(name) or name: None}}
        step.tables = {**step.tables, asset: f"({query})"}
    return query


def drop(step: Step) -> str:
    names = step.column_names("columns")
    if set(names) == set(step.shapes[step.scope[0]] or ()):
        raise step.fields.error("columns", "E-SCHEMA-002", "No column would be left.")
    return f"SELECT * EXCLUDE ({listed(map(quote, dict.fromkeys(names)))}) FROM {step.source}"


def rename(step: Step) -> str:
    mappings = step.fields.mapping("mappings")
    names = {step.column_name(old, mappings.at(old)): mappings.text(old) for old in mappings.block}
    if not names:
        raise step.fields.error("mappings", "E-LIST-001", "'mappings' must not be empty.")
    after = [names.get(name, name).lower() for name in step.shapes[step.scope[0]] or names]
    if twice := next((name for name in after if after.count(name) > 1), None):
        raise step.fields.error("mappings", "E-NAME-003", f"Two columns would be named '{twice}'.")
    return (
        f"SELECT * RENAME ({listed(f'{quote(old)} AS {quote(new)}' for old, new in names.items())}) FROM {step.source}"
    )


def _try_cast(step: Step, sql: str, fields: Fields, key: str) -> str:
    kind = step.type_of(sql)
    with syntax.errors_at(fields.at(key)):
        return casts.cast(Value.typed(sql, duckdb_type(kind) if kind else None), read_type(fields.text(key)), safe=True)


def cast(step: Step) -> str:
    targets = {
        step.column_name(one.value("name"), one.place): one for one in step.fields.entries("columns", "name targetType")
    }
    replaced = listed(
        f"{_try_cast(step, quote(name), one, 'targetType')} AS {quote(name)}" for name, one in targets.items()
    )
    return f"SELECT * REPLACE ({replaced}) FROM {step.source}"


def window(step: Step) -> str:
    order, frame = step.ordering("orderBy", optional=True), step.fields.mapping("frame", ("type", "start", "end"))
    over = f"PARTITION BY {step.column_list('partitionBy')}{f' ORDER BY {order}' if order else ''}"
    if frame.block:
        bounds = [
            frame.text(key, usual).lower() for key, usual in (("start", "unbounded preceding"), ("end", "current row"))
        ]
        if not all(map(_BOUND.fullmatch, bounds)):
            raise step.fields.error(
                "frame",
                "E-ENUM-001",
                "A bound is 'current row', or 'unbounded' or a number and then 'preceding' or 'following'.",
            )
        over += f" {frame.choice('type', ('rows', 'range'), 'range')} BETWEEN {bounds[0]} AND {bounds[1]}"
    values = {}
    for one in step.fields.entries("functions", "expression alias"):
        place = one.at("expression")
        values[one.text("alias")] = step.translate(
            syntax.parse(one.value("expression"), place), place, f" OVER ({over})"
        )
    return step.with_columns(values)


def conditional(step: Step) -> str:
    branches = step.fields.entries("branches", "condition value")
    cases = " ".join(
        f"WHEN {step.condition('condition', one)} THEN {step.expression('value', one)}" for one in branches
    )
    otherwise = step.expression("otherwise") if "otherwise" in step.fields else "NULL"
    return step.with_columns({step.fields.text("outputColumn"): f"CASE {cases} ELSE {otherwise} END"})


def flatten(step: Step) -> str:
    separator, explode = step.fields.text("separator", "_"), step.fields.flag("explodeArrays", False)
    joins: list[str] = []

    def leaves(name: str, value: str, kind: Any) -> Iterator[str]:
        if kind.id == "struct":
            for child, inner in kind.children:
                yield from leaves(f"{name}{separator}{child}", f"({value}).{quote(child)}", inner)
        elif explode and kind.id in ("list", "array"):
            joins.append(f"unnest({value}) AS _teal_{len(joins)}(item)")
            yield from leaves(name, f"_teal_{len(joins) - 1}.item", kind.children[0][1])
        else:
            yield f"{value} AS {quote(name)}"

    asset = quote(step.scope[0])
    terms = [term for name, kind in step.columns().items() for term in leaves(name, f"{asset}.{quote(name)}", kind)]
    return f"SELECT {listed(terms)} FROM {listed([step.source, *joins])}"


def enforce(step: Step) -> str:
    strict = step.fields.choice("mode", ("strict", "evolve"), "strict") == "strict"
    wanted, stored, values = step.fields.entries("columns", _SCHEMA_KEYS), step.columns(), {}
    for one in wanted:
        found = step.find(name := one.text("name"))
        if strict and not found:
            raise one.error("name", "E-SCHEMA-004", f"The column '{name}' is missing.")
        value = quote(found) if found else step.expression("default", one) if "default" in one else "NULL"
        values[found or name] = _typed(step, value, one)
    if strict and (extra := [name for name in stored if name not in values]):
        raise step.fields.error("columns", "E-SCHEMA-003", f"These columns are not expected: {listed(extra)}.")
    return step.with_columns(values)


def _typed(step: Step, value: str, column: Fields) -> str:
    typed = _try_cast(step, value, column, "dataType")
    complaint = constant_sql(
        f"{column.place}: E-X-NULL: The column '{column.text('name')}' is not nullable, and has a NULL."
    )
    return typed if column.flag("nullable", True) else f"coalesce({typed}, error({complaint}))"


def parse(step: Step) -> str:
    fields = step.fields
    if fields.choice("format", ("json", "csv")) == "csv":
        raise fields.error("format", "E-X-OP", "'parse' is supported for json only.")
    column = quote(step.column_name(fields.value("column"), fields.at("column")))
    parts = {one.text("name"): one for one in fields.entries("schema", "name dataType nullable")}
    terms = [
        f"{_typed(step, f'(TRY_CAST({column} AS JSON) ->> {json_pointer(name)})', one)} AS {quote(name)}"
        for name, one in parts.items()
    ]
    return f"SELECT * EXCLUDE ({column}), {listed(terms)} FROM {step.source}"


def _suits(value: Primitive, kind: Any) -> bool:
    """With no columns named, a value goes only to those of its own kind."""
    if isinstance(value, bool | str):
        return str(kind) == ("BOOLEAN" if isinstance(value, bool) else "VARCHAR")
    return is_numeric(kind)


def _for_column(value: Primitive, kind: Any) -> str:
    return constant_sql(str(value) if str(kind) == "VARCHAR" and value is not None else value)


def fill_na(step: Step) -> str:
    fields = step.fields
    if ("value" in fields) == ("values" in fields):
        raise fields.error("value", "E-OP-004", "Give either 'value' or 'values'.")
    each = fields.mapping("values")
    values = {step.column_name(name, each.at(name)): primitive(value) for name, value in each.block.items()}
    if "value" in fields:
        value = primitive(fields.value("value"))
        names = step.column_names("columns", optional=True)
        values = dict.fromkeys(names or [name for name, kind in step.columns().items() if _suits(value, kind)], value)
    kinds = step.columns()
    return step.with_columns(
        {name: f"coalesce({quote(name)}, {_for_column(one, kinds[name])})" for name, one in values.items()}
    )


def replace(step: Step) -> str:
    mappings = step.fields.entries("mappings", "old new")
    pairs = [(primitive(one.value("old")), primitive(one.value("new", None))) for one in mappings]
    named, values = step.column_names("columns", optional=True), {}
    for name, kind in step.columns().items():
        fitting = [pair for pair in pairs if (name in named if named else _suits(pair[0], kind))]
        if cases := " ".join(f"WHEN {_for_column(old, kind)} THEN {_for_column(new, kind)}" for old, new in fitting):
            values[name] = f"CASE {quote(name)} {cases} ELSE {quote(name)} END"
    return step.with_columns(values)
