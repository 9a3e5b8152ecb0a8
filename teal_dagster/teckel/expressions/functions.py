"""The functions that sqlglot does not translate, or whose translation gives other answers than Spark.

A key is a signature. A parameter is `name`, and then any of:

- `is map`: this entry is for an argument of that kind. The first entry that fits is used.
- `as text`: the argument is cast, as Spark does unasked.
- `= 0`: its default, in SQL.

`*name` takes the remaining arguments. A value is a function of the arguments, or DuckDB's SQL in which:

- `$name` is an argument, and `$name{a; b}` is a lambda's body for those values.
- `_x` is an element of the first argument, `_e` an entry of it, `_i` a position and `_acc` a running value.
- `@` follows each aggregate, where a FILTER or OVER clause goes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from sqlglot import exp

from teal_dagster.datafiles.sql import quote
from teal_dagster.teckel.expressions.casts import as_text
from teal_dagster.teckel.expressions.date_patterns import print_timestamp, read_timestamp
from teal_dagster.teckel.expressions.json_values import from_json, to_json, variant_get
from teal_dagster.teckel.expressions.values import ExpressionError, Value, constant_sql, unless_null

#: Functions of the specification that we lack, each with what to do.
REFUSED = {
    "json_tuple": "Call get_json_object for each key.",
    "schema_of_json": "Write the schema out.",
    "schema_of_variant": "Write the schema out.",
}
_UNITS = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}


def _concat(*values: Value) -> str:
    if any(one.kind == "array" for one in values) or all(one.kind == "binary" for one in values):
        return " || ".join(map(str, values))
    return " || ".join(map(as_text, values))


def _all_present(values: tuple[Value, ...], sql: str) -> str:
    return reduce(lambda inner, one: unless_null(one, inner), values, sql)


def _field_name(value: Value, otherwise: str) -> str:
    named = isinstance(value.written, exp.Alias | exp.Column | exp.Dot)
    return quote(value.written.output_name if named else otherwise)


def _struct(*values: Value) -> str:
    fields = (f"{_field_name(one, f'col{at}')} := {one}" for at, one in enumerate(values, 1))
    return f"struct_pack({', '.join(fields)})"


def _arrays_zip(*arrays: Value) -> str:
    fields = ", ".join(f"{_field_name(one, str(at))} := _item[{at + 1}]" for at, one in enumerate(arrays))
    zipped = f"list_zip({', '.join(map(str, arrays))})"
    return _all_present(arrays, f"list_transform({zipped}, lambda _item: struct_pack({fields}))")


def _drop_fields(struct: Value, *names: Value) -> str:
    dropped = {name.constant.lower() for name in names}
    kept = (f"{quote(name)} := {one}" for name, one in struct.fields().items() if name.lower() not in dropped)
    return unless_null(struct, f"struct_pack({', '.join(kept)})")


def _read_time(dtype: str, value: Value, pattern: Value) -> str:
    read = read_timestamp(as_text(value), pattern.constant)
    return f"CAST({value if value.kind in ('date', 'timestamp') else read} AS {dtype})"


def _date_trunc(unit: Value, timestamp: Value) -> str:
    name = constant_sql(_UNITS[unit.constant.lower()]) if unit.written.name.lower() in _UNITS else unit
    return f"date_trunc({name}, {timestamp})"


def _named_struct(*values: Value) -> str:
    if len(values) % 2:
        raise ExpressionError("named_struct takes a name and a value for each field.")
    pairs = zip(values[::2], values[1::2], strict=True)
    return f"struct_pack({', '.join(f'{quote(name.constant)} := {one}' for name, one in pairs)})"


def _distinct(array: str, condition: str = "true") -> str:
    """In the order of first appearance, and with a NULL kept, unlike list_distinct."""
    kept = f"list_filter(_all, lambda _x, _i: list_position(_all, _x) = _i AND {condition})"
    return f"list_transform([{array}], lambda _all: {kept})[1]"


def _moment(order: int) -> str:
    """DuckDB's skewness and kurtosis are those of a sample, and lose their digits when the mean is large."""
    moment = f"list_avg(list_transform(_all, lambda _x: (_x - _mean) ** {order}))"
    scaled = (
        f"list_transform([list_avg(_all)], lambda _mean: {moment})[1] / nullif(list_var_pop(_all), 0) ** {order / 2}"
    )
    return f"list_transform([list(CAST($expr AS DOUBLE))@], lambda _all: {scaled})[1]"


def _quantifier(decisive: str) -> str:
    """One element with the decisive answer settles it. Failing that, a NULL makes it unknown."""
    return (
        "list_transform([list_transform($array, lambda _x: $func{_x})], lambda _all: "
        f"CASE WHEN list_contains(_all, {decisive}) THEN {decisive} "
        f"WHEN list_count(_all) = len(_all) THEN NOT {decisive} END)[1]"
    )


_AT = "list_extract($collection, CASE WHEN $key >= 0 THEN $key + 1 END)"
_START = "CASE WHEN $pos > 0 THEN $pos WHEN $pos = 0 THEN 1 ELSE length($str) + $pos + 1 END"
_REDUCED = "list_reduce($array, lambda _acc, _x: $merge{_acc; _x}, $zero)"
_DAY_TIME = "to_days($days) + to_hours($hours) + to_minutes($mins) + to_microseconds(CAST($secs * 1e6 AS BIGINT))"
_DAY_TIME_PARTS = "days = 0, hours = 0, mins = 0, secs = 0"
_ENTRY = "_e.key; _e.value"
_WHITESPACE = "' ' || chr(9) || chr(10) || chr(11) || chr(12) || chr(13)"

FUNCTIONS: dict[str, str | Callable[..., str]] = {
    # Operators
    "+(a is date, b is integer)": "$a + CAST($b AS INTEGER)",
    "+(a is text as timestamp, b is interval)": "$a + $b",
    "+(a as number, b as number)": "$a + $b",
    "-(a is date, b is integer)": "$a - CAST($b AS INTEGER)",
    "-(a is date, b is date)": "to_days($a - $b)",
    "-(a is text as timestamp, b is interval)": "$a - $b",
    "-(a as number, b as number)": "$a - $b",
    "-(a as number)": "- $a",
    "*(a as number, b as number)": "$a * $b",
    "/(a as number, b as number)": "$a / nullif($b, 0)",
    "//(a is integer, b is integer)": "$a // nullif($b, 0)",
    "//(a as number, b as number)": "CAST(trunc($a / nullif($b, 0)) AS BIGINT)",
    "||(a, b)": _concat,
    "[](collection is map, key)": "$collection[$key]",
    "[](collection, key is text)": "$collection[$key]",
    "[](collection, key)": _AT,
    # Text
    "concat(*exprs)": _concat,
    "length(expr is binary)": "octet_length($expr)",
    "length(expr as text)": "length($expr)",
    "upper(expr as text)": "upper(replace($expr, 'ß', 'SS'))",
    "lower(expr as text)": "lower($expr)",
    **{f"{name}_whitespace(expr as text)": f"{name}($expr, {_WHITESPACE})" for name in ("trim", "ltrim", "rtrim")},
    "substring(str as text, pos, len = 2147483647)": (
        f"substring($str, greatest({_START}, 1), "
        f"CASE WHEN $pos + CAST($len AS BIGINT) IS NOT NULL THEN greatest($len + least({_START} - 1, 0), 0) END)"
    ),
    "replace(str as text, search as text, replacement as text = '')": "replace($str, $search, $replacement)",
    # Java writes a group as $1 and escapes with a backslash. Control characters stand in for what is escaped.
    "regexp_replace(str as text, regexp, rep as text)": (
        r"regexp_replace($str, $regexp, replace(translate(replace(replace($rep, '\\', chr(1)), '\$', chr(2)), "
        r"'$' || chr(2) || '\', '\$'), chr(1), '\\'), 'g')"
    ),
    # Numbers
    "mod(expr as number, divisor as number)": "$expr % nullif($divisor, 0)",
    "pmod(expr as number, divisor as number)": (
        "if($expr % nullif($divisor, 0) < 0, ($expr % nullif($divisor, 0) + $divisor) % nullif($divisor, 0), "
        "$expr % nullif($divisor, 0))"
    ),
    "abs(expr as number)": "abs($expr)",
    "floor(expr is integer)": "$expr",
    "floor(expr as number)": "floor($expr)",
    "ceil(expr is integer)": "$expr",
    "ceil(expr as number)": "ceil($expr)",
    # Spark rounds a double as it is printed, which matters only near a half.
    "round(expr is float, scale = 0)": (
        "CASE WHEN abs($expr) < 1e15 AND abs(abs($expr * 10 ** $scale) % 1 - 0.5) < 1e-3 "
        "THEN cast_to_type(round(CAST(CAST($expr AS VARCHAR) AS DECIMAL(38, 22)), $scale), $expr) "
        "ELSE round($expr, $scale) END"
    ),
    "round(expr as number, scale = 0)": "round($expr, $scale)",
    "power(base as number, exp as number)": "pow($base, $exp)",
    "sqrt(expr as number)": "sqrt(if($expr < 0, CAST('NaN' AS DOUBLE), $expr))",
    **{f"{name}(expr as number)": f"{name}(if($expr > 0, $expr, NULL))" for name in ("ln", "log2", "log10")},
    # Dates and times
    **{f"{part}(expr as date)": f"{part}($expr)" for part in ("year", "month", "day", "quarter", "dayofyear")},
    **{f"{part}(expr is time)": f"{part}($expr)" for part in ("hour", "minute", "second")},
    **{f"{part}(expr as timestamp)": f"{part}($expr)" for part in ("hour", "minute", "second")},
    "dayofweek(expr as date)": "dayofweek($expr) + 1",
    "extract_field(field, expr is interval)": (
        "date_part($field, if($field IN ('year', 'month'), $expr, "
        "make_timestamp(CAST(epoch($expr) * 1e6 AS BIGINT)) - make_timestamp(0)))"
    ),
    "extract_field(field, expr is time)": "date_part($field, $expr)",
    "extract_field(field, expr as timestamp)": "date_part($field, $expr)",
    "date_add(date as date, days)": "$date + CAST($days AS INTEGER)",
    "date_sub(date as date, days)": "$date - CAST($days AS INTEGER)",
    "date_diff(end as date, start as date)": "$end - $start",
    "add_months(date as date, n)": "CAST($date + to_months($n) AS DATE)",
    "last_day(date as date)": "last_day($date)",
    "next_day(date as date, dayofweek)": (
        "$date + CAST((list_position(['mo', 'tu', 'we', 'th', 'fr', 'sa', 'su'], lower(left($dayofweek, 2))) "
        "- isodow($date) + 6) % 7 + 1 AS INTEGER)"
    ),
    "months_between(end as timestamp, start as timestamp, roundoff = true)": (
        "round(date_diff('month', CAST($start AS DATE), CAST($end AS DATE)) + CASE WHEN day($end) = day($start) "
        "OR day($end) = day(last_day($end)) AND day($start) = day(last_day($start)) THEN 0 ELSE "
        "(floor(epoch($end)) - epoch(date_trunc('month', $end)) "
        "- floor(epoch($start)) + epoch(date_trunc('month', $start))) / 2678400 END, if($roundoff, 8, 17))"
    ),
    "date_trunc(unit, expr as timestamp)": _date_trunc,
    "date_format(expr as timestamp, format)": lambda value, pattern: print_timestamp(value, pattern.constant),
    "from_unixtime(expr as number, format)": (
        lambda value, pattern: print_timestamp(f"to_timestamp({value})", pattern.constant)
    ),
    "from_unixtime(expr as number)": "strftime(to_timestamp($expr), '%Y-%m-%d %H:%M:%S')",
    "unix_timestamp(expr, format)": lambda *values: f"CAST(floor(epoch({_read_time('TIMESTAMP', *values)})) AS BIGINT)",
    "unix_timestamp(expr as timestamp = current_timestamp)": "CAST(floor(epoch($expr)) AS BIGINT)",
    "to_date(expr as date)": "$expr",
    "to_date(expr, format)": partial(_read_time, "DATE"),
    "to_timestamp(expr as timestamp)": "CAST($expr AS TIMESTAMPTZ)",
    "to_timestamp(expr, format)": partial(_read_time, "TIMESTAMPTZ"),
    "to_timestamp_ntz(expr)": "TRY_CAST($expr AS TIMESTAMP)",
    "to_timestamp_ntz(expr, format)": partial(_read_time, "TIMESTAMP"),
    "current_timestamp_ntz()": "CAST(now() AS TIMESTAMP)",
    "current_time()": "CAST(CAST(now() AS TIMESTAMP) AS TIME)",
    "make_time(hour, min, sec)": "make_time($hour, $min, $sec)",
    f"make_interval(years = 0, months = 0, weeks = 0, {_DAY_TIME_PARTS})": (
        f"to_years($years) + to_months($months) + to_weeks($weeks) + {_DAY_TIME}"
    ),
    "make_ym_interval(years = 0, months = 0)": "to_years($years) + to_months($months)",
    f"make_dt_interval({_DAY_TIME_PARTS})": _DAY_TIME,
    # Arrays and maps
    "size(expr is map)": "CAST(cardinality($expr) AS BIGINT)",
    "size(expr)": "len($expr)",
    "element_at(collection is map, key)": "$collection[$key]",
    "element_at(collection, key)": _AT,
    "array_contains(array, value)": (
        "CASE WHEN list_contains($array, $value) THEN true "
        "WHEN $value IS NOT NULL AND list_count($array) = len($array) THEN false END"
    ),
    "explode(expr is map)": "unnest(map_entries($expr), max_depth := 2)",
    "explode(expr)": "unnest($expr)",
    "explode_outer(expr is map)": "unnest(if(cardinality($expr) > 0, map_entries($expr), [NULL]), max_depth := 2)",
    "explode_outer(expr)": "unnest(if(len($expr) > 0, $expr, [NULL]))",
    "posexplode(expr is map)": (
        "unnest(list_transform(map_entries($expr), lambda _e, _i: "
        "{'pos': _i - 1, 'key': _e.key, 'value': _e.value}), max_depth := 2)"
    ),
    "posexplode(expr)": "unnest(list_transform($expr, lambda _x, _i: {'pos': _i - 1, 'col': _x}), max_depth := 2)",
    "flatten(array)": "CASE WHEN list_count($array) = len($array) THEN flatten($array) END",
    "array_distinct(array)": _distinct("$array"),
    "array_sort(array)": "list_sort($array, 'ASC', 'NULLS LAST')",
    "sort_array(array, ascending = true)": (
        "if($ascending, list_sort($array, 'ASC', 'NULLS FIRST'), list_sort($array, 'DESC', 'NULLS LAST'))"
    ),
    "array_union(array1, array2)": _distinct("$array1 || $array2"),
    "array_intersect(array1, array2)": unless_null("$array2", _distinct("$array1", "list_position($array2, _x) > 0")),
    "array_except(array1, array2)": unless_null("$array2", _distinct("$array1", "list_position($array2, _x) IS NULL")),
    "array_join(array, delimiter)": unless_null("$delimiter", "array_to_string($array, $delimiter)"),
    "array_join(array, delimiter, nullreplacement)": unless_null(
        "$delimiter || $nullreplacement",
        "array_to_string(list_transform($array, lambda _x: coalesce(CAST(_x AS VARCHAR), $nullreplacement)), "
        "$delimiter)",
    ),
    "array_position(array, element)": (
        "CASE WHEN $array IS NOT NULL AND $element IS NOT NULL THEN coalesce(list_position($array, $element), 0) END"
    ),
    "array_remove(array, element)": unless_null(
        "$element", "list_filter($array, lambda _x: _x IS DISTINCT FROM $element)"
    ),
    "array_repeat(element, count)": "list_transform(range($count), lambda _i: $element)",
    "arrays_zip(*arrays)": _arrays_zip,
    "array_compact(array)": "list_filter($array, lambda _x: _x IS NOT NULL)",
    "map_concat(*maps)": lambda *maps: _all_present(maps, f"map_concat({', '.join(map(str, maps))})"),
    "map_from_arrays(keys, values)": "map($keys, $values)",
    # Lambdas
    "transform(array, func)": "list_transform($array, lambda _x, _i: $func{_x; _i - 1})",
    "filter(array, func)": "list_filter($array, lambda _x, _i: $func{_x; _i - 1})",
    "aggregate(array, zero, merge)": _REDUCED,
    "aggregate(array, zero, merge, finish)": unless_null(
        "$array", f"list_transform([{_REDUCED}], lambda _acc: $finish{{_acc}})[1]"
    ),
    "exists(array, func)": _quantifier("true"),
    "forall(array, func)": _quantifier("false"),
    "transform_keys(map, func)": (
        f"map_from_entries(list_transform(map_entries($map), lambda _e: row($func{{{_ENTRY}}}, _e.value)))"
    ),
    "transform_values(map, func)": (
        f"map_from_entries(list_transform(map_entries($map), lambda _e: row(_e.key, $func{{{_ENTRY}}})))"
    ),
    "map_filter(map, func)": f"map_from_entries(list_filter(map_entries($map), lambda _e: $func{{{_ENTRY}}}))",
    "zip_with(array1, array2, func)": unless_null(
        "$array2",
        "list_transform(list_resize($array1, greatest(len($array1), len($array2))), "
        "lambda _x, _i: $func{_x; $array2[_i]})",
    ),
    # Structs and JSON
    "struct(*exprs)": _struct,
    "named_struct(*exprs)": _named_struct,
    "with_field(struct, name, value)": (
        lambda struct, name, value: unless_null(struct, f"struct_update({struct}, {quote(name.constant)} := {value})")
    ),
    "drop_fields(struct, *names)": _drop_fields,
    "from_json(string, schema)": from_json,
    "to_json(expr)": to_json,
    "get_json_object(string, path)": (
        r"""CASE WHEN json_valid($string) THEN list_transform([to_json(json_extract($string, """
        r"""regexp_replace($path, '\[''([^'']*)''\]', '."\1"', 'g')))], lambda _all: """
        "CASE WHEN NOT contains($path, '[*]') OR json_array_length(_all) > 1 THEN json_extract_string(_all, '$') "
        "ELSE CAST(json_extract(_all, '$[0]') AS VARCHAR) END)[1] END"
    ),
    "parse_json(string)": "json($string)",
    "variant_get(variant, path, type)": partial(variant_get, safe=False),
    "try_variant_get(variant, path, type)": partial(variant_get, safe=True),
    "is_variant_null(variant)": "coalesce(json_type(to_json($variant)) = 'NULL', false)",
    # Aggregates
    **{
        f"{name}(expr as number)": f"{name}($distinct $expr)@"
        for name in ("sum", "avg", "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop")
    },
    "corr(expr1 as number, expr2 as number)": "nullif(corr($expr1, $expr2)@, CAST('NaN' AS DOUBLE))",
    "skewness(expr as number)": _moment(3),
    "kurtosis(expr as number)": f"{_moment(4)} - 3",
    "percentile(expr as number, p)": "quantile_cont($distinct CAST($expr AS DOUBLE), $p)@",
    "percentile_approx(expr as number, p, accuracy = 10000)": "quantile_disc($expr, $p)@",
    "collect_list(expr)": "coalesce(list_filter(list($distinct $expr)@, lambda _x: _x IS NOT NULL), [])",
    "collect_set(expr)": "coalesce(list_filter(list(DISTINCT $expr)@, lambda _x: _x IS NOT NULL), [])",
}
