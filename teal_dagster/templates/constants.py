"""Works out, without rendering, which values an expression can have."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

from jinja2 import nodes

from teal_dagster.templates.operations import BINARY, FILTERS
from teal_dagster.templates.rewrite import order
from teal_dagster.templates.source import Source
from teal_dagster.templates.text import Refusal, as_text

# Every value that something may have, or None if that is not known.
Known = tuple[Any, ...] | None
Scope = ChainMap[str, Known]

_MAX_VALUES = 100
_MAX_LENGTH = 10_000
_PURE = ("add", "cut", "default:", "first", "join", "last", "lower", "make_list", "replace", "split", "string", "upper")
_FILTERS: dict[str, Callable[..., Any]] = {
    **{name: FILTERS[name] for name in (*_PURE, "trim")},
    "@order": order,
    "safe": lambda value: value,
}
_METHODS = frozenset({"items", "keys", "values", "lower", "upper", "split", "strip"})


@dataclass(frozen=True)
class Position:
    """Where a node stands. `key` is the file's name among a rendering's sources."""

    key: str
    source: Source
    scope: Scope

    def inner(self, names: dict[str, Known] | None = None) -> Position:
        return Position(self.key, self.source, self.scope.new_child(names))


@dataclass(frozen=True, eq=False)
class Macro:
    node: nodes.Macro | nodes.CallBlock
    position: Position


def union(*choices: Known) -> Known:
    values: dict[int, Any] = {}
    for choice in choices:
        if choice is None:
            return None
        values |= {id(value): value for value in choice}
    return tuple(values.values()) if len(values) <= _MAX_VALUES else None


def evaluate(node: nodes.Node | None, scope: Scope) -> Known:
    match node:
        case nodes.Const():
            return (node.value,)
        case nodes.Name():
            return scope.get(node.name)
        case nodes.CondExpr():
            return union(evaluate(node.expr1, scope), evaluate(node.expr2, scope))
        case nodes.List() | nodes.Tuple():
            return _apply(lambda *items: list(items), scope, *node.items)
        case nodes.Dict():
            sides = [side for pair in node.items for side in (pair.key, pair.value)]
            return _apply(lambda *flat: dict(zip(flat[::2], flat[1::2], strict=True)), scope, *sides)
        case nodes.Concat():
            return _apply(lambda *parts: "".join(map(as_text, parts)), scope, *node.nodes)
        case nodes.Add() | nodes.Sub():
            return _apply(BINARY[node.operator], scope, node.left, node.right)
        case nodes.Getattr():
            return _apply(lambda owner: owner[node.attr], scope, node.node)
        case nodes.Getitem():
            return _apply(lambda owner, key: owner[key], scope, node.node, node.arg)
        case nodes.Filter(kwargs=[], dyn_args=None, dyn_kwargs=None) if node.name in _FILTERS:
            return _apply(_FILTERS[node.name], scope, node.node, *node.args)
        case nodes.Call(node=nodes.Name(name="range"), kwargs=[], dyn_args=None) if "range" not in scope:
            return _apply(range, scope, *node.args)
        case nodes.Call(node=nodes.Getattr(node=owner, attr=name), kwargs=[], dyn_args=None) if name in _METHODS:
            return _apply(lambda value, *args: getattr(value, name)(*args), scope, owner, *node.args)
    return None


def _apply(function: Callable[..., Any], scope: Scope, *operands: nodes.Node | None) -> Known:
    choices = [choice for operand in operands if (choice := evaluate(operand, scope)) is not None]
    if len(choices) < len(operands) or math.prod(map(len, choices)) > _MAX_VALUES:
        return None
    try:
        values = tuple(function(*arguments) for arguments in product(*choices))
        return None if any(hasattr(value, "__len__") and len(value) > _MAX_LENGTH for value in values) else values
    except (Refusal, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None  # rendering reports it, if it gets there
