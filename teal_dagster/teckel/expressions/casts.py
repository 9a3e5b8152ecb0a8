"""Spark's casts. DuckDB's own round fractions, read more spellings of a number, and print values differently."""

from __future__ import annotations

from sqlglot import exp

from teal_dagster.datafiles.sql import quote
from teal_dagster.teckel.expressions.values import Value, constant_sql, duckdb_type, fields_of, kind_of, unless_null

_TEXT = duckdb_type("VARCHAR")
# Java prints an exponent from 1e7 and under 1e-3. The digits are those of DuckDB's shortest form.
_FLOAT_AS_TEXT = r"""list_transform([{0}], lambda _n: CASE
    WHEN isnan(_n) THEN 'NaN' WHEN isinf(_n) THEN if(_n > 0, 'Infinity', '-Infinity')
    WHEN _n = 0 OR abs(_n) >= 1e-3 AND abs(_n) < 1e7 THEN CAST(_n AS VARCHAR)
    ELSE if(_n < 0, '-', '') || regexp_replace(regexp_replace(
        trim(regexp_replace(CAST(_n AS VARCHAR), 'e.*|\D', '', 'g'), '0'), '^.', '\0.'), '\.$', '.0')
        || 'E' || CAST(split_part(printf('%.16e', _n), 'e', 2) AS INTEGER) END)[1]"""
_FULL_DATE = r"regexp_replace(regexp_replace(trim({0}), '^\d{{4}}$', '\0-1'), '^\d{{4}}-\d\d?$', '\0-1')"
# By the kinds cast from and to: what to hand to DuckDB's cast.
_PREPARED = {
    ("float", "integer"): "trunc({0})",
    ("decimal", "integer"): "trunc({0})",
    ("float", "decimal"): "CAST({0} AS VARCHAR)",
    ("timestamp", "integer"): "floor(epoch({0}))",
    ("timestamp", "float"): "epoch({0})",
    ("timestamp", "decimal"): "epoch({0})",
    ("integer", "timestamp"): "to_timestamp({0})",
    ("decimal", "timestamp"): "to_timestamp({0})",
    ("float", "timestamp"): "to_timestamp({0})",
    ("text", "boolean"): "trim({0})",
    ("text", "binary"): "encode({0})",
    ("text", "date"): _FULL_DATE,
    ("text", "timestamp"): _FULL_DATE,
    ("binary", "text"): "decode({0})",
    ("float", "text"): " ".join(_FLOAT_AS_TEXT.split()),
    ("timestamp", "text"): "CAST({0} AS TIMESTAMP)",
}
# Text must look like this to be cast to the kind.
_SPELLINGS = {
    "integer": r"^\s*[+-]?\d+\s*$",
    "float": "^[^_]*$",
    "decimal": "^[^_]*$",
    "date": r"^\s*[+-]?\d{4,}(-|\s*$)",
    "timestamp": r"^\s*[+-]?\d{4,}(-|\s*$)",
}


def cast(value: Value, to: exp.DataType, *, safe: bool) -> str:
    """With `safe`, a value that does not fit gives NULL and no error."""
    if to.is_type("decimal") and not to.expressions:
        to = duckdb_type("DECIMAL(10, 0)")
    name, target = to.sql("duckdb"), kind_of(to)
    prepared = _nested(value, to, safe) or _PREPARED.get((value.kind or "", target or ""), "{0}").format(value)
    sql = f"{'TRY_' * safe}CAST({prepared} AS {name})"
    if value.kind != "text" or target not in _SPELLINGS:
        return sql
    complaint = constant_sql(f"' to {name}")
    failure = "NULL" if safe else f"error('Conversion Error: Could not convert string ''' || {value} || {complaint})"
    return f"CASE WHEN NOT regexp_matches({value}, '{_SPELLINGS[target]}') THEN {failure} ELSE {sql} END"


def as_text(value: Value) -> str:
    return value.sql if value.kind == "text" else cast(value, _TEXT, safe=False)


def _nested(value: Value, to: exp.DataType, safe: bool) -> str | None:
    def shown(part: Value) -> str:
        return f"coalesce({as_text(part)}, 'null')"

    def part_as(part: Value, position: int) -> str:
        return cast(part, to.expressions[position], safe=safe)

    match value.kind, kind_of(to):
        case "array", "text":
            return f"'[' || array_to_string({value.each(shown)}, ', ') || ']'"
        case "map", "text":
            entries = value.each(lambda key, item: f"{shown(key)} || ' -> ' || {shown(item)}")
            return f"'{{' || array_to_string({entries}, ', ') || '}}'"
        case "struct", "text":
            return unless_null(
                value, f"'{{' || concat_ws(', ', {', '.join(map(shown, value.fields().values()))}) || '}}'"
            )
        case "array", "array":
            return value.each(lambda item: part_as(item, 0))
        case "map", "map":
            return f"map_from_entries({value.each(lambda key, item: f'row({part_as(key, 0)}, {part_as(item, 1)})')})"
        case "struct", "struct" if len(value.fields()) == len(fields_of(to)):
            # By position, where DuckDB goes by name.
            pairs = zip(value.fields().values(), fields_of(to).items(), strict=True)
            terms = (f"{quote(name)} := {cast(part, dtype, safe=safe)}" for part, (name, dtype) in pairs)
            return unless_null(value, f"struct_pack({', '.join(terms)})")
    return None
