"""Matches a call's arguments to the signatures in the table of functions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from teal_dagster.teckel.expressions.functions import FUNCTIONS
from teal_dagster.teckel.expressions.values import ExpressionError

_PARAMETER = re.compile(r"(\*?\w+)(?: is (\w+))?(?: as (\w+))?(?: = ([^,]+))?")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    cast: str
    default: str


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    body: str | Callable[..., str]

    def bind(self, plain: Sequence[exp.Expr], named: dict[str, exp.Expr]) -> list[tuple[Parameter, exp.Expr]] | None:
        """Return each argument with its parameter, or None if they do not fit."""
        parameters = list(self.parameters)
        if parameters and parameters[-1].name.startswith("*"):
            parameters += parameters[-1:] * (len(plain) - len(parameters))
        rest = parameters[len(plain) :]
        if len(plain) > len(parameters) or named.keys() - {one.name for one in rest}:
            return None
        if not all(one.name in named or one.default for one in rest):
            return None
        arguments = [*plain, *(named.get(one.name) or exp.Var(this=one.default) for one in rest)]
        return list(zip(parameters, arguments, strict=True))


def _signatures() -> dict[str, list[Signature]]:
    found = defaultdict(list)
    for key, body in FUNCTIONS.items():
        name, _, parameters = key.removesuffix(")").partition("(")
        found[name].append(Signature(tuple(Parameter(*one) for one in _PARAMETER.findall(parameters)), body))
    return dict(found)


SIGNATURES = _signatures()


def candidates(name: str, arguments: Sequence[exp.Expr]) -> list[tuple[Signature, list[tuple[Parameter, exp.Expr]]]]:
    """Return the signatures that take this many arguments, with these names."""
    keywords = [one for one in arguments if isinstance(one, exp.Kwarg)]
    plain = arguments[: len(arguments) - len(keywords)]
    if any(isinstance(one, exp.Kwarg) for one in plain):
        raise ExpressionError("An argument without a name follows a named one.", "E-EXPR-002")
    named = {one.name.lower(): one.expression for one in keywords}
    if len(named) < len(keywords):
        raise ExpressionError("An argument is named twice.", "E-EXPR-003")
    fitting = [(one, bound) for one in SIGNATURES[name] if (bound := one.bind(plain, named)) is not None]
    if not fitting:
        forms = dict.fromkeys(f"{name}({', '.join(p.name for p in one.parameters)})" for one in SIGNATURES[name])
        raise ExpressionError(f"Write {' or '.join(forms)}.")
    return fitting
