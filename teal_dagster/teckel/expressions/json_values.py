"""Reads and writes JSON as Spark does. A variant is held as JSON."""

from __future__ import annotations

import json

from sqlglot import exp

from teal_dagster.datafiles.sql import quote
from teal_dagster.teckel.expressions.casts import as_text, cast
from teal_dagster.teckel.expressions.dialect import read_type
from teal_dagster.teckel.expressions.values import (
    ExpressionError,
    Value,
    constant_sql,
    duckdb_type,
    fields_of,
    kind_of,
    unless_null,
)

_NUMBER = "'BIGINT', 'UBIGINT', 'DOUBLE'"
# The JSON types that from_json takes for a kind. For other kinds it takes any.
_ACCEPTED = {
    "integer": "'BIGINT', 'UBIGINT'",
    "float": _NUMBER,
    "boolean": "'BOOLEAN'",
    "array": "'ARRAY'",
    "map": "'OBJECT'",
    "struct": "'OBJECT'",
}


def to_json(value: Value) -> str:
    def item(part: Value) -> str:
        return f"coalesce({to_json(part)}, 'null')"

    match value.kind:
        case "struct":
            # A field that is NULL is left out.
            fields = ", ".join(
                f"{constant_sql(json.dumps(name, ensure_ascii=False) + ':')} || {to_json(part)}"
                for name, part in value.fields().items()
            )
            return unless_null(value, f"'{{' || concat_ws(',', {fields}) || '}}'")
        case "array":
            return f"'[' || array_to_string({value.each(item)}, ',') || ']'"
        case "map":
            entries = value.each(lambda key, part: f"CAST(to_json({as_text(key)}) AS VARCHAR) || ':' || {item(part)}")
            return f"'{{' || array_to_string({entries}, ',') || '}}'"
        case "decimal":
            return as_text(value)
        case "float":
            return f"""if(isfinite({value}), {as_text(value)}, '"' || {as_text(value)} || '"')"""
        case "binary":
            return f"""'"' || base64({value}) || '"'"""
        case "timestamp":
            zone = "Z" if value.dtype and value.dtype.is_type("timestamptz") else ""
            return f"""strftime({value}, '"%Y-%m-%dT%H:%M:%S.%g{zone}"')"""
    return f"CAST(to_json({value}) AS VARCHAR)"


def from_json(text: Value, schema: Value) -> str:
    try:
        to = read_type(schema.constant)
    except ExpressionError:
        to = read_type(f"struct<{schema.constant}>")
    # Malformed text gives a struct of NULLs.
    fallback = "{}" if kind_of(to) == "struct" else "null"
    document = f"[CAST(if(json_valid({text}), {text}, '{fallback}') AS JSON)]"
    read = f"list_transform({document}, lambda _item: {_read('_item', to, safe=True, convert=False)})[1]"
    return f"CASE WHEN trim({text}) <> '' THEN {read} END"


def variant_get(variant: Value, path: Value, dtype: Value, *, safe: bool) -> str:
    return _read(f"json_extract(to_json({variant}), {path})", read_type(dtype.constant), safe=safe, convert=True)


def cast_variant(variant: Value, to: exp.DataType, *, safe: bool) -> str:
    return _read(f"to_json({variant})", to, safe=safe, convert=True)


def _read(source: str, to: exp.DataType, *, safe: bool, convert: bool) -> str:
    """Without `convert`, JSON of another type than the one wanted gives NULL."""

    def part(sql: str, dtype: exp.DataType) -> str:
        return _read(sql, dtype, safe=safe, convert=convert)

    text, kind = Value.typed(f"json_extract_string({source}, '$')", duckdb_type("VARCHAR")), kind_of(to)
    try_ = "TRY_" * safe
    if kind == "variant":
        return source
    if kind == "struct":
        fields = (
            f"{quote(name)} := {part(f'json_extract({source}, {json_pointer(name)})', dtype)}"
            for name, dtype in fields_of(to).items()
        )
        sql = f"struct_pack({', '.join(fields)})"
    elif kind == "array":
        sql = f"list_transform({try_}CAST({source} AS JSON[]), lambda _item: {part('_item', to.expressions[0])})"
    elif kind == "map":
        entry = f"row(_item.key, {part('_item.value', to.expressions[1])})"
        entries = f"map_entries({try_}CAST({source} AS MAP(VARCHAR, JSON)))"
        sql = f"map_from_entries(list_transform({entries}, lambda _item: {entry}))"
    else:
        sql = cast(text, to, safe=safe)
    if convert and kind == "integer":
        fraction = Value.typed(f"CAST({text} AS DOUBLE)", duckdb_type("DOUBLE"))
        return f"if(json_type({source}) = 'DOUBLE', {cast(fraction, to, safe=safe)}, {sql})"
    if kind in _ACCEPTED and (not convert or kind == "struct"):
        return f"CASE WHEN json_type({source}) IN ({_ACCEPTED[kind]}) THEN {sql} END"
    return sql


def json_pointer(key: str) -> str:
    return constant_sql("/" + key.replace("~", "~0").replace("/", "~1"))
