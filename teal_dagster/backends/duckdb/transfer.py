"""The expressions by which DuckDB's values leave and arrive. `frames` describes the forms."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from teal_dagster.backends.duckdb.types import type_name
from teal_dagster.backends.frames import WITH_INFINITY, Frame, cannot_hold, is_plain, is_text, rest_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.datafiles.sql import literal, quote

_LOSSY_IN_ARROW = re.compile(r"HUGEINT|BIGNUM|\bTIME WITH|\bBIT\b|INTERVAL|UNION|VARIANT|GEOMETRY|TUPLE|\"NULL\"")
_AS_TEXT_FOR_PYTHON = (Family.TIMETZ, Family.BITS, Family.OTHER)
_LENGTH_FUNCTIONS = {Family.TEXT: "strlen", Family.JSON: "strlen", Family.BINARY: "octet_length"}
_UNMEASURED = (Family.LIST, Family.NESTED, Family.BITS, Family.OTHER)
_FIXED_BYTES = 16
# Arrow counts an interval's time in nanoseconds, in 64 bits.
_MAX_ARROW_HOURS = 2_562_046


def is_infinite(column: Column) -> str:
    name = quote(column.name)
    # isinf takes no timestamp in nanoseconds with a zone.
    return f"isinf(CAST({name} AS TIMESTAMPTZ))" if column.type.name == "TIMESTAMPTZ_NS" else f"isinf({name})"


def row_bytes(columns: Sequence[Column]) -> str:
    """Return an expression for about the size of a row, or NULL where a type has no cheap measure."""
    if any(column.type.family in _UNMEASURED for column in columns):
        return "NULL"
    lengths = [
        f"coalesce({length}({quote(column.name)}), 0)"
        for column in columns
        if (length := _LENGTH_FUNCTIONS.get(column.type.family))
    ]
    # A chain of + would pass DuckDB's limit on an expression's depth in a table of many columns.
    return f"list_sum([{', '.join([str(_FIXED_BYTES * len(columns)), *lengths])}])"


def leaving(columns: Sequence[Column], finite: Collection[str], *, to_duckdb: bool) -> tuple[list[Column], str]:
    """Return the columns as the target should declare them, and the select list.

    `finite` names the columns that were just seen to hold no infinity, and so need no second column.
    """
    declared, terms = [], []
    for position, column in enumerate(columns):
        name, kind = quote(column.name), column.type
        if not to_duckdb and kind.element and not _fits_an_array(kind.element):
            kind = SqlType(Family.NESTED, name=kind.name)
        declared.append(replace(column, type=kind))
        if column.name in finite:
            terms.append(
                f"CASE WHEN {is_infinite(column)} THEN error('The rows changed meanwhile.') ELSE {name} END AS {name}"
            )
        elif kind.family in WITH_INFINITY:
            terms.append(f"CASE WHEN NOT {is_infinite(column)} THEN {name} END AS {name}")
            terms.append(f"CASE WHEN {is_infinite(column)} THEN CAST({name} AS VARCHAR) END AS {rest_name(position)}")
        else:
            terms.append(f"{_outgoing(name, kind, to_duckdb)} AS {name}")
    return declared, ", ".join(terms)


def _fits_an_array(element: SqlType) -> bool:
    in_nanoseconds = element.family in (Family.TIME, Family.TIMESTAMP, Family.TIMESTAMPTZ) and element.size == 9
    return element.family not in (Family.LIST, Family.NESTED) and not in_nanoseconds


def _outgoing(value: str, kind: SqlType, to_duckdb: bool) -> str:
    if is_plain(kind) or kind.family in (Family.DECIMAL, Family.TIME):
        return value
    if kind.family is Family.UUID:
        return f"CAST({value} AS BLOB)"
    if kind.family in (Family.LIST, Family.NESTED) and to_duckdb:
        return _text(value, kind) if _LOSSY_IN_ARROW.search(kind.name) else value
    if kind.element:
        return f"list_transform({value}, lambda e: {'e' if is_plain(kind.element) else _text('e', kind.element)})"
    return _text(f"to_json({value})" if kind.family is Family.NESTED else value, kind)


def _text(value: str, kind: SqlType) -> str:
    if kind.family is not Family.INTERVAL:
        return f"CAST({value} AS VARCHAR)"
    months = f"year({value}) * 12 + month({value})"
    micros = f"(hour({value}) * 60 + minute({value})) * 60000000 + microsecond({value})"
    return f"({months}) || ' months ' || day({value}) || ' days ' || ({micros}) || ' microseconds'"


def arriving(frame: Frame) -> str:
    """Return the select list that gives a frame's columns their types."""
    return ", ".join(_arriving(frame))


def _arriving(frame: Frame) -> Iterator[str]:
    seen: dict[str, str] = {}
    for position, column in enumerate(frame.columns):
        name = quote(column.name)
        if (twin := seen.setdefault(column.name.lower(), column.name)) != column.name:
            raise cannot_hold(column, f"DuckDB takes it and '{twin}' for one column. Rename one.")
        same = frame.dialect == "duckdb" and column.type.family is not Family.NULL
        wanted = column.type.name if same else type_name(column.type)
        if wanted is None:
            raise cannot_hold(column, "its values need more than DuckDB's 38 digits. Round it, or cast it to text.")
        wire = frame.schema.field(column.name).type
        from_text = is_text(getattr(wire, "value_type", wire)) and wanted != "VARCHAR"
        value = _checked(name, wanted, column) if from_text else f"CAST({name} AS {wanted})"
        if wanted == "BIT":
            empty = name + " = ''"
            value = f"coalesce({_refusal(name, column, 'DuckDB', empty)}, {value})"
        if (rest := rest_name(position)) in frame.schema.names:
            value = f"coalesce({value}, {_checked(rest, wanted, column)})"
        yield f"{value} AS {name}"


def _checked(value: str, wanted: str, column: Column) -> str:
    # Not TRY_CAST, which would put NULL in place of one bad item of a list.
    return f"coalesce(TRY(CAST({value} AS {wanted})), {_refusal(value, column, 'DuckDB', f'{value} IS NOT NULL')})"


def _refusal(value: str, column: Column, target: str, condition: str) -> str:
    message = literal(str(cannot_hold(column, f"{target} has no such value as ")))
    return f"CASE WHEN {condition} THEN error({message} || CAST({value} AS VARCHAR)) END"


def for_python(columns: Sequence[Column]) -> str:
    """Return the select list under which Arrow's types hold the values exactly, or the query fails."""
    terms = []
    for column in columns:
        name = value = quote(column.name)
        family = column.type.family
        if family in WITH_INFINITY or family is Family.INTERVAL:
            unfit = is_infinite(column) if family in WITH_INFINITY else f"abs(hour({name})) > {_MAX_ARROW_HOURS}"
            value = f"coalesce({_refusal(name, column, 'Arrow', unfit)}, {name})"
        elif family is Family.INTEGER and column.type.size in (128, None):
            value = _checked(f"CAST({name} AS VARCHAR)", "DECIMAL(38, 0)", column)
        elif family in _AS_TEXT_FOR_PYTHON:
            value = f"CAST({name} AS VARCHAR)"
        terms.append(f"{value} AS {name}")
    return ", ".join(terms)
