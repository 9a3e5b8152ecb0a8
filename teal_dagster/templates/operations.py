"""pongo2's operators and filters, and the filters of Jinja that are kept."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import Undefined
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.filters import sync_do_slice

from teal_dagster.templates.state import MAX_DIGITS, check_size
from teal_dagster.templates.text import NUMBER, Refusal, as_text, defined

Number = int | float
_ORDERINGS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}


def _read_number(value: Any) -> Number | None:
    if isinstance(defined(value), str) and NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _operands(*values: Any) -> list[Number]:
    numbers = [number for number in map(_read_number, values) if number is not None]
    if len(numbers) < len(values):  # Teal would take it for 0
        raise Refusal("This arithmetic needs numbers, and one side is not a number. Check it, or add |integer.")
    if any(isinstance(number, float) for number in numbers) and not any(isinstance(value, float) for value in values):
        if not all(float(number).is_integer() for number in numbers):  # Teal would drop the fraction
            raise Refusal("This text holds a fraction. Add |float to keep it or |integer to drop it.")
        return [int(number) for number in numbers]
    return numbers


def _check_digits(digits: float) -> None:
    if digits > MAX_DIGITS:
        raise Refusal(f"This number would have more than {MAX_DIGITS:,} digits. Compute it in SQL.")


def add(left: Any, right: Any) -> Any:
    return as_text(left) + as_text(right) if isinstance(left, str) or isinstance(right, str) else left + right


def _multiply(left: Any, right: Any) -> Any:
    if isinstance(left, list | tuple):
        check_size(len(left) * right)
        return left * right
    product = math.prod(_operands(left, right))
    _check_digits(math.log10(abs(product) or 1))
    return product


def _division(left: Any, right: Any) -> list[Number]:
    numbers = _operands(left, right)
    if not numbers[1]:
        raise Refusal("This divides by zero. Check the divisor first.")
    return numbers


def _divide(left: Any, right: Any) -> Number:
    a, b = _division(left, right)
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)  # Go rounds towards zero


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str) and "%" in left:
        check_widths(left)
        return left % right
    a, b = _division(left, right)
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def _power(left: Any, right: Any) -> Any:
    a, b = _operands(left, right)
    _check_digits(math.log10(abs(a) or 1) * b)
    return a**b


def compare(left: Any, name: str, right: Any) -> bool:
    if name in _ORDERINGS:
        a, b = _read_number(left), _read_number(right)
        return bool(_ORDERINGS[name](*((as_text(left), as_text(right)) if a is None or b is None else (a, b))))
    if name in ("eq", "ne"):
        return bool(left == right and isinstance(left, bool) == isinstance(right, bool)) == (name == "eq")
    return ((as_text(left) if isinstance(right, str) else defined(left)) in right) == (name == "in")


def check_widths(pattern: str) -> None:
    """Refuse a format whose padding is huge, or is given apart from it."""
    if re.search(r"%(?:\(\w*\))?[-+ #0-9.]*\*|\{[^{}]*:[^{}]*\{", pattern):
        raise Refusal("A format's width must be written in the format itself.")
    check_size(sum(map(int, re.findall(r"(?:%(?:\(\w*\))?|\{[^{}:]*:.?)[-+ #<>^=]*(?:[0-9]?\.)?([0-9]+)", pattern))))


def _integer(value: Any) -> int:
    return int(_read_number(value) or 0)


def _float(value: Any, default: float = 0.0) -> float:
    number = _read_number(value)
    return default if number is None else float(number)


def _floatformat(value: Any, places: Any = -1) -> str:
    number, digits = _float(value), _integer(places)
    if number.is_integer() and (digits <= 0 or isinstance(places, str)):
        return str(int(number))
    _check_digits(abs(digits))
    return f"{number:.{abs(digits)}f}"


def _join(items: Iterable[Any], d: Any = "") -> str:  # `d` is Jinja's name for the separator
    texts, separator = [as_text(item) for item in items], as_text(d)
    check_size(sum(map(len, texts)) + len(texts) * len(separator))
    return separator.join(texts)


def _slice(value: Any, bounds: Any, fill_with: Any = None) -> Any:
    if not isinstance(bounds, str):
        return sync_do_slice(value, bounds, fill_with)
    if not (match := re.fullmatch(r"\s*(-?[0-9]+)?\s*:\s*(-?[0-9]+)?\s*", bounds)):
        raise Refusal('The filter slice takes "from:to", as in |slice:":4".')
    return value[slice(*(int(bound) if bound else None for bound in match.groups()))]


def _split(value: Any, separator: Any) -> list[str]:
    return as_text(value).split(as_text(separator)) if separator != "" else list(as_text(value))


def _replace(value: Any, old: Any, new: Any, count: int = -1) -> str:
    text, before, after = as_text(value), as_text(old), as_text(new)
    check_size(text.count(before) * len(after))
    return text.replace(before, after, count)


def _end(index: int) -> Callable[[Any], Any]:
    return lambda items: (items if isinstance(items, str | list) else list(items))[index] if items else ""


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": add,
    "-": lambda left, right: operator.sub(*_operands(left, right)),
    "*": _multiply,
    "/": _divide,
    "//": lambda left, right: operator.floordiv(*_division(left, right)),
    "%": _remainder,
    "**": _power,
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "-": lambda value: -_operands(value)[0],
    "+": lambda value: _operands(value)[0],
}

# Left out are Jinja's filters for HTML, and those that pongo2 gives another meaning.
_KEPT = (
    "abs batch capitalize count d default dictsort format groupby indent int items length list map max min reject"
    " rejectattr reverse round select selectattr sort sum trim truncate unique wordcount"
)
FILTERS: dict[str, Callable[..., Any]] = {
    **{name: JINJA_FILTERS[name] for name in _KEPT.split()},
    "add": add,
    "cut": lambda value, part: _replace(value, part, ""),
    "default:": lambda value, fallback: fallback if isinstance(value, Undefined) or not value else value,
    "divisibleby": lambda value, by: _integer(by) != 0 and _integer(value) % _integer(by) == 0,
    "first": _end(0),
    "float": _float,
    "floatformat": _floatformat,
    "integer": _integer,
    "join": _join,
    "last": _end(-1),
    "lower": lambda value: as_text(value).lower(),
    "make_list": lambda value: list(as_text(value)),
    "replace": _replace,
    "slice": _slice,
    "split": _split,
    "string": as_text,
    "title": lambda value: as_text(value).title(),
    "tojson": lambda value: json.dumps(value, ensure_ascii=False),
    "upper": lambda value: as_text(value).upper(),
}
