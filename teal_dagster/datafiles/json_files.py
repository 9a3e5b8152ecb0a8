"""Reads JSON records: their shape from all of them, each value as text, and then its type."""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable, Iterator
from typing import Any

from teal_dagster.datafiles.inference import Conversion, Origin, TextValues, cast_to, infer
from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.sql import FILE_COLUMN, SqlRunner, file_list, literal, quote
from teal_dagster.datafiles.text import TextFiles
from teal_dagster.errors import DatabaseError

#: As `json_structure` gives it: a dict for an object, a list of one for an array, or else a type's name.
Shape = Any
#: The keys that lead to a value, with None for an array's elements.
KeyPath = tuple[str | None, ...]

_NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
_ORIGINS = {"VARCHAR": Origin.STRING, **dict.fromkeys(_NUMBERS, Origin.NUMBER)}
# An object with more keys is a lookup table, and as a struct each row would carry all of them.
_MOST_FIELDS = 1000
# DuckDB's parser takes a fraction for a double. So where that could show, each number is first made a marked string.
# The 0 after the record lets the last match end outside any string.
_MARK = "\U0010fffd"
_RISKY = r"[\d.]{17}|\.\d*0[\s,\]}]|\d[eE][-+]?\d+[\s,\]}]"
_NUMBER = r'((?:"(?:[^"\\]|\\.)*"|[^"\d-])*)(-?Inf\w*|-?\d[\d.eE+-]*)'
_SPELLED = (
    f"CASE WHEN regexp_matches(json, '{_RISKY}') "
    f"""THEN left(regexp_replace(json || ' 0', '{_NUMBER}', '\\1"{_MARK}\\2"', 'g'), -5) ELSE json::VARCHAR END"""
)


def json_query(database: SqlRunner, texts: TextFiles, files: list[str], options: ReadOptions) -> str:
    for file in files:
        with texts.open(file) as stream:
            is_marked = stream.read(3) == codecs.BOM_UTF8
        if is_marked or not texts.is_plain(file):
            texts.save_copy(file, texts.lines(file))
    scan = (
        f"read_json_objects({file_list(map(texts.path, files))}, format = 'auto', filename = '{FILE_COLUMN}', "
        "hive_partitioning = false)"
    )
    shape = _record_shape(database, texts, files, scan)
    structure = literal(json.dumps(_all_text(shape)))
    query = f"SELECT json_transform({_SPELLED}, {structure}) AS record, {FILE_COLUMN} FROM {scan}"
    leaves = dict(_leaves(shape, ()))
    values = {path: _values_at(path, _ORIGINS[kind]) for path, kind in leaves.items() if kind in _ORIGINS}
    inferred = infer(database, query, list(values.values()), options)

    def convert(path: KeyPath, value: str) -> str:
        if path in values:
            return inferred.get(values[path], str)(_unmarked(value))
        if leaves[path] == "BOOLEAN":
            return cast_to("BOOLEAN")(value)
        return _unmarked(f"""regexp_replace({value}, '"{_MARK}([^"]*)"', '\\1', 'g')""")

    declared: dict[str, Conversion] = {name: cast_to(kind) for name, kind in options.types.items()}
    select_list = (
        f"{declared.get(key, str)(_rebuilt(inner, (key,), _field('record', key), convert))} AS {quote(key)}"
        for key, inner in shape.items()
    )
    return f"SELECT {', '.join(select_list)}, {FILE_COLUMN} FROM ({query})"


def _record_shape(database: SqlRunner, texts: TextFiles, files: list[str], scan: str) -> dict[str, Shape]:
    # Keys come in the order of the files' first record, and then by name, whichever thread finds them.
    structures = f"SELECT json_structure(json)::VARCHAR, {FILE_COLUMN} FROM {scan}"
    try:
        found = database.rows(f"{structures} LIMIT 1")
        found += database.rows(f"SELECT one, min(file) FROM ({structures}) AS t(one, file) GROUP BY one ORDER BY one")
    except DatabaseError:
        # A wrong encoding is the likelier cause, and DuckDB does not name it.
        for file in files:
            for _ in texts.lines(file):
                pass
        raise
    shape: dict[str, Shape] = {}
    for structure, file in found:
        if not isinstance(record := _with_empty_objects(json.loads(structure)), dict):
            raise DataFileError(f"{file} must hold JSON objects, one after another or in one array.")
        shape = _merged(shape, record)
    if not shape:
        raise DataFileError(f"{files[0]} has no JSON object with a key, so its columns are not known.")
    _require_distinct_keys(shape, files[0])
    return {key: _bounded(inner) for key, inner in shape.items()}


def _with_empty_objects(shape: Shape) -> Shape:
    """Outside an array, where it may also mean values of several kinds, the type JSON is an empty object."""
    if isinstance(shape, dict):
        return {key: _with_empty_objects(inner) for key, inner in shape.items()}
    return {} if shape == "JSON" else shape


def _merged(one: Shape, other: Shape) -> Shape:
    if isinstance(one, dict) and isinstance(other, dict):
        for key, inner in other.items():
            one[key] = _merged(one.get(key, "NULL"), inner)
        return one
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])]
    if other in ("NULL", one) or (one in _NUMBERS and other in _NUMBERS):
        return one
    return other if one == "NULL" else "MIXED"


def _bounded(shape: Shape) -> Shape:
    if isinstance(shape, dict):
        is_struct = 0 < len(shape) <= _MOST_FIELDS and len({key.lower() for key in shape if key}) == len(shape)
        return {key: _bounded(inner) for key, inner in shape.items()} if is_struct else "MIXED"
    return [_bounded(shape[0])] if isinstance(shape, list) else shape


def _require_distinct_keys(shape: dict[str, Shape], file: str) -> None:
    seen: dict[str, str] = {}
    for key in shape:
        if not key:
            raise DataFileError(f"{file} has an empty key, which cannot name a column.")
        if (other := seen.setdefault(key.lower(), key)) != key:
            raise DataFileError(f"{file}: the keys '{other}' and '{key}' differ only by case, which columns cannot.")


def _all_text(shape: Shape) -> Shape:
    if isinstance(shape, dict):
        return {key: _all_text(inner) for key, inner in shape.items()}
    return [_all_text(shape[0])] if isinstance(shape, list) else "VARCHAR"


def _leaves(shape: Shape, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(shape, str):
        yield path, shape
    else:
        for key, inner in shape.items() if isinstance(shape, dict) else [(None, shape[0])]:
            yield from _leaves(inner, (*path, key))


def _values_at(path: KeyPath, origin: Origin) -> TextValues:
    sql, is_list = "record", False
    for key in path:
        if key is None:
            sql, is_list = f"flatten({sql})" if is_list else sql, True
        else:
            sql = f"list_transform({sql}, lambda e: {_field('e', key)})" if is_list else _field(sql, key)
    return TextValues(
        f"list_transform({sql}, lambda e: {_unmarked('e')})" if is_list else _unmarked(sql), origin, is_list
    )


def _rebuilt(shape: Shape, path: KeyPath, value: str, convert: Callable[[KeyPath, str], str]) -> str:
    if isinstance(shape, dict):
        fields = (
            f"{literal(key)}: {_rebuilt(inner, (*path, key), _field(value, key), convert)}"
            for key, inner in shape.items()
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {{{', '.join(fields)}}} END"
    if isinstance(shape, list):
        element = f"e{len(path)}"
        return f"list_transform({value}, lambda {element}: {_rebuilt(shape[0], (*path, None), element, convert)})"
    return convert(path, value)


def _field(struct: str, key: str) -> str:
    return f"struct_extract({struct}, {literal(key)})"


def _unmarked(value: str) -> str:
    return f"replace({value}, '{_MARK}', '')"
