"""Finds, for values that are text, the type that holds every one of them exactly."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntFlag, auto

from teal_dagster.datafiles.options import ReadOptions
from teal_dagster.datafiles.sql import SqlRunner, literal

#: Turns an expression for text into one for the typed value.
Conversion = Callable[[str], str]

_PLAIN = r"-?(0|[1-9]\d*)(\.\d+)?"
_DAY, _CLOCK = r"[1-9]\d{3}-\d\d-\d\d", r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6}0*)?"
_MOMENT = rf"{_DAY}[T ]({_CLOCK}|([01]\d|2[0-3]):\d\d)"
_DECIMAL_DIGITS, _FAST_DECIMAL_DIGITS = 38, 18
# Longer fractions are what programs print for floats, and as decimals their products would overflow.
_USUAL_SCALE = 9
_FIRST_ROWS = 1000


class Origin(Enum):
    """What the file says of a value besides its spelling."""

    UNTYPED = auto()
    STRING = auto()
    NUMBER = auto()


class _Kind(IntFlag):
    TEXT = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    FORMATTED_DATE = auto()
    FORMATTED_TIMESTAMP = auto()


_NUMBERS = _Kind.INTEGER | _Kind.DECIMAL | _Kind.FLOAT
_TYPES = {
    _Kind.INTEGER: "BIGINT",
    _Kind.BOOLEAN: "BOOLEAN",
    _Kind.DATE: "DATE",
    _Kind.TIME: "TIME",
    _Kind.TIMESTAMP: "TIMESTAMP",
    _Kind.DATE | _Kind.TIMESTAMP: "TIMESTAMP",
    _Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class TextValues:
    """An expression for text, or for a list of it."""

    sql: str
    origin: Origin = Origin.UNTYPED
    is_list: bool = False

    def summary(self, measure: Conversion, aggregate: str = "max") -> str:
        if self.is_list:
            return f"{aggregate}(list_{aggregate}(list_transform({self.sql}, lambda v: {measure('v')})))"
        return f"{aggregate}({measure(self.sql)})"


def cast_to(kind: str) -> Conversion:
    return lambda value: f"CAST({value} AS {kind})"


def infer(
    database: SqlRunner, query: str, columns: list[TextValues], options: ReadOptions, *, also: Sequence[str] = ()
) -> dict[TextValues, Conversion]:
    """Look at every row of the query. Columns that stay text are left out of the result.

    The aggregates in `also` are run in the same pass, for the errors that they raise.
    """

    def survey(rows: str, wanted: Mapping[TextValues, list[str]], *more: str) -> dict[TextValues, list[int]]:
        select_list = ", ".join([*(f"[{', '.join(facts)}]" for facts in wanted.values()), *more])
        found = database.rows(f"SELECT {select_list} FROM ({rows})")[0] if select_list else ()
        return {column: [fact or 0 for fact in facts] for column, facts in zip(wanted, found, strict=False)}

    def kinds(column: TextValues, first: int = 0) -> str:
        return column.summary(lambda value: _kind_of(value, column.origin, options, first), "bit_or")

    # The first rows only save work: they rule out text, and tell which test to try first.
    start = survey(f"FROM ({query}) LIMIT {_FIRST_ROWS}", {column: [kinds(column)] for column in columns})
    wanted = {
        column: [kinds(column, seen), *([] if seen & ~_NUMBERS.value else map(column.summary, (_whole_digits, _scale)))]
        for column, (seen,) in start.items()
        if not seen & _Kind.TEXT
    }
    conversions: dict[TextValues, Conversion] = {}
    numbers = {}
    for column, (seen, *digits) in survey(query, wanted, *also).items():
        if seen in _TYPES:
            conversions[column] = cast_to(_TYPES[_Kind(seen)])
        elif seen == _Kind.FORMATTED_DATE and options.date_format:
            conversions[column] = _parsed(options.date_format, "::DATE")
        elif seen == _Kind.FORMATTED_TIMESTAMP and options.timestamp_format:
            conversions[column] = _parsed(options.timestamp_format)
        elif seen and not seen & ~_NUMBERS.value:
            numbers[column] = (seen & _Kind.FLOAT, *digits)
    floats = [column for column, (has_exponent, _, scale) in numbers.items() if has_exponent or scale > _USUAL_SCALE]
    inexact = survey(query, {column: [column.summary(_changes_as_double)] for column in floats})
    for column, (has_exponent, whole, scale) in numbers.items():
        if inexact.get(column) == [0]:
            conversions[column] = cast_to("DOUBLE")
        elif not has_exponent and whole + scale <= _DECIMAL_DIGITS:
            conversions[column] = _decimal(whole, scale)
    return conversions


def _kind_of(value: str, origin: Origin, options: ReadOptions, first: int) -> str:
    tests = sorted(
        _tests(value, origin, options), key=lambda test: test[0] < _Kind.FORMATTED_DATE and not test[0] & first
    )
    cases = " ".join(f"WHEN {test} THEN {kind.value}" for kind, test in tests)
    return f"CASE WHEN {value} IS NULL THEN 0 {cases} ELSE {_Kind.TEXT.value} END"


def _tests(value: str, origin: Origin, options: ReadOptions) -> Iterator[tuple[_Kind, str]]:
    def spelled(pattern: str) -> str:
        return f"regexp_full_match({value}, '{pattern}')"

    def respells(kind: str) -> str:
        return f"CAST(TRY_CAST({value} AS {kind}) AS VARCHAR) = {value}"

    if origin is not Origin.NUMBER:
        formats = {_Kind.FORMATTED_DATE: options.date_format, _Kind.FORMATTED_TIMESTAMP: options.timestamp_format}
        for kind, pattern in formats.items():
            if pattern:
                # %Y would take the 24 of 03/04/24 for the year 24.
                yield kind, f"year(try_strptime({value}, {literal(pattern)})) >= 1000"
    if origin is not Origin.STRING:
        yield _Kind.INTEGER, respells("BIGINT")
        # Not the integers above, whichever test comes first.
        is_long = f"contains({value}, '.') OR TRY_CAST({value} AS BIGINT) IS NULL"
        yield _Kind.DECIMAL, f"{spelled(_PLAIN)} AND ({is_long})"
        exponent = spelled(rf"{_PLAIN}[eE][-+]?\d+")
        yield (
            _Kind.FLOAT,
            f"{exponent} OR {value} = '-0'" if origin is Origin.NUMBER else f"{exponent} AND {respells('DOUBLE')}",
        )
    if origin is Origin.UNTYPED:
        yield _Kind.BOOLEAN, f"lower({value}) IN ('true', 'false')"
        yield _Kind.TIME, f"{spelled(_CLOCK)} AND TRY_CAST({value} AS TIME) IS NOT NULL"
    if origin is not Origin.NUMBER:
        zoned = rf"{_MOMENT}(Z|[-+]\d\d(:?\d\d)?)"
        for kind, shape in {_Kind.DATE: _DAY, _Kind.TIMESTAMP: _MOMENT, _Kind.TIMESTAMPTZ: zoned}.items():
            yield kind, f"{spelled(shape)} AND TRY_CAST({value} AS {_TYPES[kind]}) IS NOT NULL"


def _whole_digits(value: str) -> str:
    return f"coalesce(nullif(strpos({value}, '.'), 0) - 1, strlen({value})) - starts_with({value}, '-')::INT"


def _scale(value: str) -> str:
    return f"strlen({value}) - nullif(strpos({value}, '.'), 0)"


def _changes_as_double(value: str) -> str:
    def digits(number: str) -> str:
        return f"trim(replace(split_part(lower({number}), 'e', 1), '.', ''), '-0')"

    printed = f"CAST(TRY_CAST({value} AS DOUBLE) AS VARCHAR)"
    return f"CASE WHEN {printed} = {value} THEN 0 ELSE ({digits(printed)} <> {digits(value)})::INT END"


def _decimal(whole: int, scale: int) -> Conversion:
    """Leave room for arithmetic, but parse as a narrow decimal, which is many times faster."""
    wide = cast_to(f"DECIMAL({_DECIMAL_DIGITS}, {scale})")
    narrow = cast_to(f"DECIMAL({_FAST_DECIMAL_DIGITS}, {scale})")
    return (lambda value: wide(narrow(value))) if whole + scale <= _FAST_DECIMAL_DIGITS else wide


def _parsed(pattern: str, cast: str = "") -> Conversion:
    return lambda value: f"strptime({value}, {literal(pattern)}){cast}"
