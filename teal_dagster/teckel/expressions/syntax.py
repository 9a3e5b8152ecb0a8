"""Reads an expression. A call of one of our functions becomes an anonymous function of that name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise

from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from teal_dagster.errors import Place
from teal_dagster.project.sqlglot_log import quietly
from teal_dagster.teckel.expressions.dialect import Teckel
from teal_dagster.teckel.expressions.functions import REFUSED
from teal_dagster.teckel.expressions.signatures import SIGNATURES, candidates
from teal_dagster.teckel.expressions.values import ExpressionError
from teal_dagster.teckel.fields import coded

# sqlglot keeps the arguments of a function that it does not know as they were written.
_UNKNOWN = "teckel:"


@contextmanager
def errors_at(place: Place) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise coded(place, error.code, str(error)) from None


@quietly()
def parse(source: object, place: Place) -> exp.Expr:
    if not isinstance(source, str):
        raise coded(place, "E-X-VALUE", "An expression must be text. Put it in quotes.")
    with errors_at(place):
        try:
            query = _read(f"SELECT {source}")
        except (SqlglotError, ValueError, IndexError, RecursionError):
            code = "E-EXPR-005" if "x'" in source.lower() else "E-EXPR-001"
            raise ExpressionError(f"Cannot read the expression '{source}'.", code) from None
        parts = query and [key for key, part in query.args.items() if part]
        if not query or parts != ["expressions"] or len(query.expressions) != 1 or query.expressions[0].find(exp.Query):
            raise ExpressionError(f"'{source}' is not one expression.")
        tree: exp.Expr = query.expressions[0]
        for cast in tree.find_all(exp.Cast):
            _check_literal(cast, source)
        for call in tree.find_all(exp.Anonymous):
            _check_call(call)
    return tree.pop()


def is_aggregate(tree: exp.Expr) -> bool:
    ours = SIGNATURES.get(tree.name, []) if isinstance(tree, exp.Anonymous) else []
    return isinstance(tree, exp.AggFunc) or any(isinstance(one.body, str) and "@" in one.body for one in ours)


def _read(sql: str) -> exp.Expr | None:
    dialect = Teckel()
    tokens = dialect.tokenize(sql)
    for (token, opening), first in zip(pairwise(tokens), tokens[2:], strict=False):
        name = token.text.lower()
        is_call = opening.token_type == TokenType.L_PAREN and first.token_type != TokenType.WHERE
        if is_call and name.isidentifier() and token.token_type != TokenType.STRING and name in {*SIGNATURES, *REFUSED}:
            token.token_type, token.text = TokenType.VAR, _UNKNOWN + name
    (query,) = dialect.parser().parse(tokens, sql)
    return query


def _check_call(call: exp.Anonymous) -> None:
    name = call.name.removeprefix(_UNKNOWN)
    call.set("this", name)
    if name in REFUSED:
        raise ExpressionError(f"The function {name} is not supported. {REFUSED[name]}", "E-X-OP")
    if name in SIGNATURES:
        candidates(name, call.expressions)


def _check_literal(cast: exp.Cast, source: str) -> None:
    typed = cast.this.is_string and cast.to.is_type(*exp.DataType.TEMPORAL_TYPES) and not cast.to.is_type("time")
    if typed and "cast" not in source.lower():
        try:
            datetime.fromisoformat(cast.this.name)
        except ValueError:
            raise ExpressionError(f"'{cast.this.name}' is no date or timestamp.", "E-EXPR-004") from None
