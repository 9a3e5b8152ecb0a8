"""An input's `options`, as the reader of data files takes them."""

from __future__ import annotations

import codecs
import re

from teal_dagster.datafiles.options import ReadOptions
from teal_dagster.teckel.fields import Fields

_STRPTIME = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%g",
    "SSSSSS": "%f",
    "a": "%p",
    "EEE": "%a",
    "EEEE": "%A",
    "X": "%z",
    "XX": "%z",
    "XXX": "%z",
    "Z": "%z",
}


def read_options(given: Fields) -> ReadOptions:
    def optional(key: str) -> str | None:
        return given.text(key) if key in given else None

    for key in ("quote", "escape"):
        if len(given.text(key, "")) > 1:
            raise given.error(key, "E-X-VALUE", f"'{key}' must be one character.")
    separator = optional("delimiter") or optional("sep")
    return ReadOptions(
        header=given.flag("header", False),
        infer_types=given.flag("inferSchema", False),
        separator="\t" if separator == r"\t" else separator,
        quote=given.text("quote", '"'),
        escape=optional("escape"),
        null_value=optional("nullValue"),
        encoding=_encoding(given),
        skip_lines=given.number("skipLines") if "skipLines" in given else None,
        date_format=_pattern(given, "dateFormat"),
        timestamp_format=_pattern(given, "timestampFormat"),
    )


def _encoding(given: Fields) -> str:
    name = given.text("encoding", "utf-8")
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        problem = f"'{name}' is no encoding. Usual ones are utf-8, utf-16, windows-1252 and latin-1."
        raise given.error("encoding", "E-ENUM-001", problem) from None
    return codecs.lookup(name).name


def _pattern(given: Fields, key: str) -> str | None:
    def translated(match: re.Match[str]) -> str:
        if not match[2]:
            return (match[1] or match[0]).replace("%", "%%")
        if match[0] not in _STRPTIME or (key == "dateFormat" and match[2] not in "yMdE"):
            known = ", ".join(part for part in _STRPTIME if key != "dateFormat" or part[0] in "yMdE")
            raise given.error(key, "E-X-VALUE", f"'{key}' cannot have '{match[0]}'. It takes: {known}.")
        return _STRPTIME[match[0]]

    return re.sub(r"'([^']+)'|([A-Za-z])\2*|%", translated, given.text(key, "")) or None
