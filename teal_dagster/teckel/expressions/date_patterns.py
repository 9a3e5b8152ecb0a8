"""Spark's date patterns, such as `yyyy-MM-dd'T'HH:mm`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from teal_dagster.teckel.expressions.values import ExpressionError, Value, constant_sql


class _Part(NamedTuple):
    strftime: str
    #: DuckDB reads more loosely than Spark, so text has to match this first. None if the part cannot be read.
    regex: str | None
    #: SQL that prints the part of the timestamp `{0}`, if `strftime` does not.
    printed: str = ""


# Timestamps are printed in UTC.
_PARTS = {
    "yyyy": _Part("%Y", r"\d{4}"),
    "y": _Part("%Y", r"\d{4}"),
    "yy": _Part("%y", r"\d\d"),
    **{letter * 2: _Part(f"%{code}", r"\d\d") for letter, code in zip("MdHhms", "mdHIMS", strict=True)},
    **{letter: _Part(f"%-{code}", r"\d\d?") for letter, code in zip("MdHhms", "mdHIMS", strict=True)},
    **{"S" * n: _Part("%f", rf"\d{{1,{n}}}", f"rpad(strftime({{0}}, '%f'), {n}, '0')") for n in range(1, 10)},
    **{"E" * n: _Part("%a", None) for n in (1, 2, 3)},
    **{"Z" * n: _Part("%z", r"[+-]\d{4}", "'+0000'") for n in (1, 2, 3)},
    "MMM": _Part("%b", r"\pL{3}"),
    "MMMM": _Part("%B", r"\pL+"),
    "EEEE": _Part("%A", None),
    "D": _Part("%-j", r"\d{1,3}"),
    "DDD": _Part("%j", r"\d{3}"),
    "a": _Part("%p", "[AaPp][Mm]"),
    "Q": _Part("", None, "CAST(quarter({0}) AS VARCHAR)"),
    "X": _Part("%z", r"(Z|[+-]\d\d(\d\d)?)", "'Z'"),
    "XX": _Part("%z", r"(Z|[+-]\d{4})", "'Z'"),
    "XXX": _Part("%z", r"(Z|[+-]\d\d:\d\d)", "'Z'"),
}
_TOKEN = re.compile(r"'(?P<quoted>(?:[^']|'')*)'|(?P<letters>(?P<one>[A-Za-z\[\]'])(?P=one)*)|.", re.DOTALL)


def _parts(pattern: str) -> Iterator[_Part]:
    for token in _TOKEN.finditer(pattern):
        if not token["letters"]:
            text = token[0] if token["quoted"] is None else token["quoted"].replace("''", "'") or "'"
            yield _Part(text.replace("%", "%%"), re.escape(text))
        elif token[0] in _PARTS:
            yield _PARTS[token[0]]
        else:
            raise ExpressionError(f'The date pattern "{pattern}" has {token[0]}, which is not supported.')


def print_timestamp(timestamp: Value | str, pattern: str) -> str:
    parts = list(_parts(pattern))
    if not any(part.printed for part in parts):
        return f"strftime({timestamp}, {constant_sql(''.join(part.strftime for part in parts))})"
    return " || ".join(
        part.printed.format(timestamp) or f"strftime({timestamp}, {constant_sql(part.strftime)})" for part in parts
    )


def read_timestamp(text: str, pattern: str) -> str:
    """Text that does not match gives NULL."""
    parts = list(_parts(pattern))
    if any(part.regex is None for part in parts):
        raise ExpressionError(f'The date pattern "{pattern}" can print a weekday or quarter, but not read one.')
    codes = [part.strftime for part in parts]
    regex, source = constant_sql("".join(part.regex or "" for part in parts)), text
    if "%z" in codes:
        source = f"regexp_replace({source}, 'Z$', '+00')"
    if not {"%Y", "%y"} & set(codes):
        source, codes = f"'1970 ' || {source}", ["%Y ", *codes]
    read = f"try_strptime({source}, {constant_sql(''.join(codes))})"
    if "%y" in codes:
        # Spark's two-digit years are all after 1999.
        read = f"{read} + to_years(if(year({read}) < 2000, 100, 0))"
    return f"CASE WHEN regexp_full_match({text}, {regex}) THEN {read} END"
