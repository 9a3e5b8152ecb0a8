"""A CSV file's header and separator, and its rows for a copy that DuckDB can read."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import dropwhile, islice

from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.text import TextFiles

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_FIRST_LINES = 100
# Python's parser takes a separator of one character, and DuckDB's takes more.
_STAND_IN = "\udc00"
_SKIP = "If a title stands above the header, set `skipLines` to the number of lines before the header."


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    separator: str
    #: How many lines stand above the first row.
    start: int


@dataclass(frozen=True)
class _Row:
    line: int
    fields: list[str]
    text: str

    @property
    def is_blank(self) -> bool:
        return len(self.fields) < 2 and not self.text.strip()


def read_layout(texts: TextFiles, file: str, options: ReadOptions) -> Layout | None:
    """Return None for a file with nothing in it."""

    def first_rows(separator: str) -> list[_Row]:
        with closing(texts.lines(file)) as lines:
            rows = (row for row in _rows(file, lines, options.skip_lines or 0, separator, options) if not row.is_blank)
            filled = dropwhile(lambda row: options.header and not "".join(row.fields).strip(), rows)
            return list(islice(filled, _FIRST_LINES))

    separator = options.separator or ","
    if not (rows := first_rows(separator)):
        return None
    width = len(rows[0].fields)
    if options.separator is None or (width == 1 and options.header and separator in _SEPARATORS):
        for other in (one for one in _SEPARATORS if one != separator and one in rows[0].text):
            others = first_rows(other)
            widths = {len(row.fields) for row in (others if width > 1 else others[:1])}
            if len(widths) == 1 and min(widths) >= max(width, 2):
                if not options.any_separator:
                    raise DataFileError(
                        f"{file}, line {rows[0].line}: the fields seem to be separated by {_SEPARATORS[other]}. "
                        f"Set `sep` to {_spelled(other)}, or to the separator that the file has."
                    )
                separator, rows = other, others
                break
    if options.header and options.skip_lines is None and _is_title(rows):
        raise DataFileError(
            f"{file}, line {rows[0].line}: the header ({rows[0].text.strip()[:80]}) does not name all the columns "
            f"below it. {_SKIP} If this is the header, set it to 0."
        )
    names = rows[0].fields if options.header else [""] * len(rows[0].fields)
    return Layout(_distinct(names), separator, rows[0].line - 1)


def _spelled(separator: str) -> str:
    return '"' + separator.replace("\t", r"\t") + '"'


def _is_title(rows: list[_Row]) -> bool:
    header, *below = (row.fields for row in rows)
    if len(header) == 1:
        # A title above columns that have another separator.
        return len(below) > 1 and any(
            one not in header[0] and all(one in row.text for row in rows[1:]) for one in ";\t"
        )
    return not header[-1].strip() and any("".join(fields[len(header) - 1 :]).strip() for fields in below)


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Name the columns that have no name of their own as DuckDB does."""
    taken: dict[str, str] = {}
    for at, given in enumerate(names):
        name = stem = given.strip() or f"column{at:0{len(str(len(names) - 1))}}"
        repeats = 0
        while name.lower() in taken:
            name = f"{stem}_{(repeats := repeats + 1)}"
        taken[name.lower()] = name
    return tuple(taken.values())


def regular_lines(texts: TextFiles, file: str, layout: Layout, options: ReadOptions) -> Iterator[str]:
    """Give each row as it is written, with one kind of line end. Raise for a row that is malformed."""
    width = len(layout.names)
    for row in _rows(file, texts.lines(file), layout.start, layout.separator, options, strict=True):
        if row.is_blank and width > 1:
            continue
        if len(row.fields) < width > 1 or any(row.fields[width:]):
            first = "the header" if options.header else "the first"
            raise DataFileError(
                f"{file}, line {row.line}: the row has {len(row.fields)} fields, and {first} has {width}. "
                f"A value that holds the separator (`sep`) needs quotes. {_SKIP}"
            )
        yield row.text.rstrip("\r\n") + "\n"


def _rows(
    file: str, lines: Iterable[str], skip: int, separator: str, options: ReadOptions, *, strict: bool = False
) -> Iterator[_Row]:
    consumed: list[str] = []

    def recorded() -> Iterator[str]:
        for text in islice(lines, skip, None):
            consumed.append(text)
            yield text.replace(separator, _STAND_IN) if len(separator) > 1 else text

    csv.field_size_limit(2**31 - 1)
    parser = csv.reader(
        recorded(),
        delimiter=_STAND_IN if len(separator) > 1 else separator,
        quotechar=options.quote or None,
        quoting=csv.QUOTE_MINIMAL if options.quote else csv.QUOTE_NONE,
        escapechar=None if options.escape == options.quote else options.escape or None,
        skipinitialspace=separator != " ",
        strict=strict,
    )
    line = skip + 1
    try:
        for fields in parser:
            yield _Row(line, fields, "".join(consumed))
            line += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise DataFileError(
            f"{file}, line {line}: a quote in this row is not closed properly ({error}). "
            "Correct the row, or set `quote`, `escape` or `sep`."
        ) from None
