"""Teckel's expression language, which is close to Spark's, as DuckDB's SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from inspect import signature
from itertools import pairwise
from typing import Any, ClassVar

import sqlglot
from sqlglot import ErrorLevel, TokenType, exp
from sqlglot.dialects.spark import Spark

from teal_dagster.errors import Place
from teal_dagster.project.pipelines.fields import coded

# Where the specification means something else than Spark, or sqlglot has no translation.
_FUNCTIONS = {
    "date_diff": "CAST(:a AS DATE) - CAST(:b AS DATE)",
    "date_add": "CAST(:a AS DATE) + CAST(:b AS INTEGER)",
    "current_timestamp_ntz": "CAST(now() AS TIMESTAMP)",
    "array_position": "CASE WHEN :a IS NOT NULL THEN coalesce(list_position(:a, :b), 0) END",
    "array_distinct": "list_filter(:a, (teckel_item, teckel_at) -> list_position(:a, teckel_item) = teckel_at)",
    "array_join": "array_to_string(:a, :b)",
    "get_json_object": "CASE WHEN json_valid(:a) THEN json_extract_string(:a, :b) END",
    "explode_outer": "unnest(CASE WHEN len(:a) > 0 THEN :a ELSE [NULL] END)",
}
_PARAMETERS = {
    "substring": "str pos len",
    "replace": "str search replacement",
    "round": "expr scale",
    "power": "base exp",
    "mod": "expr divisor",
    "date_add": "date days",
    "date_diff": "end start",
    **dict.fromkeys(("date_format", "to_date", "to_timestamp"), "expr format"),
}
_OURS = {*_FUNCTIONS, *_PARAMETERS, "concat", "element_at"}
_MARK = "teckel:"


class _Refused(Exception):
    """With a code and a message."""


def _builder(name: str) -> Callable[..., exp.Expr]:
    def build(args: list[exp.Expr]) -> exp.Expr:
        args = _in_position(name, args)
        if name == "element_at" and len(args) == 2:
            return exp.Bracket(this=args[0], expressions=[args[1]])
        if name == "concat" and args:
            joined = args[0] if args[1:] else exp.cast(args[0], "text")
            for more in args[1:]:
                joined = exp.DPipe(this=joined, expression=more)
            return exp.paren(joined)
        if name in _FUNCTIONS:
            if len(args) != (wanted := sum(f":{letter}" in _FUNCTIONS[name] for letter in "ab")):
                raise _Refused("E-EXPR-001", f"{name} takes {wanted} argument{'s' * (wanted != 1)}.")
            filled = {letter: exp.paren(one) for letter, one in zip("ab", args, strict=False)}
            return exp.paren(exp.replace_placeholders(_template(name), **filled))
        spark: Callable[..., exp.Expr] = Spark.Parser.FUNCTIONS[name.upper()]
        return spark(args, dialect=Teckel()) if "dialect" in signature(spark).parameters else spark(args)

    return build


@cache
def _template(name: str) -> exp.Expr:
    return sqlglot.parse_one(_FUNCTIONS[name].replace(":", "$"), "duckdb")


def _in_position(name: str, args: list[exp.Expr]) -> list[exp.Expr]:
    named = [one for one in args if isinstance(one, exp.Kwarg)]
    plain = args[: len(args) - len(named)]
    if any(isinstance(one, exp.Kwarg) for one in plain):
        raise _Refused("E-EXPR-002", "An argument without a name follows a named one.")
    by_name = {one.name.lower(): one.expression for one in named}
    if len(by_name) < len(named):
        raise _Refused("E-EXPR-003", "An argument is named twice.")
    expected = _PARAMETERS.get(name, "").split()[len(plain) : len(args)]
    if by_name.keys() != set(expected) and named:
        raise _Refused("E-EXPR-001", f"The arguments of {name} are: {_PARAMETERS.get(name, 'without names')}.")
    return plain + [by_name[key] for key in expected if named]


class Teckel(Spark):
    NULL_ORDERING = "nulls_are_last"
    SAFE_DIVISION = False

    class Tokenizer(Spark.Tokenizer):
        QUOTES: ClassVar[list[Any]] = ["'"]
        STRING_ESCAPES: ClassVar[list[str]] = ["'"]


def _read(source: str) -> list[exp.Expr | None]:
    """The compiled sqlglot allows no subclass of a parser, so our functions pass it under names it does not know."""
    dialect, sql = Teckel(), f"SELECT {source}"
    tokens = dialect.tokenize(sql)
    for token, following in pairwise(tokens):
        if following.token_type == TokenType.L_PAREN and token.text.lower() in _OURS:
            token.token_type, token.text = TokenType.VAR, _MARK + token.text.lower()
    trees = dialect.parser().parse(tokens, sql)
    for node in reversed([node for tree in trees if tree for node in tree.find_all(exp.Anonymous, exp.TryCast)]):
        if isinstance(node, exp.TryCast) and not node.args.get("safe"):
            node.replace(exp.Cast(**node.args))
        elif isinstance(node, exp.Anonymous) and node.name.startswith(_MARK):
            node.replace(_builder(node.name.removeprefix(_MARK))(node.expressions))
    return trees


def parse(source: object, place: Place) -> exp.Expr:
    if not isinstance(source, str):
        raise coded(place, "E-X-VALUE", "An expression must be text. Put it in quotes.")
    try:
        (query,) = _read(source)
        parts = query and [key for key, part in query.args.items() if part]
        if not query or parts != ["expressions"] or len(query.expressions) != 1 or query.expressions[0].find(exp.Query):
            raise _Refused("E-EXPR-001", f"'{source}' is not one expression.")
        tree: exp.Expr = query.expressions[0]
        for cast in tree.find_all(exp.Cast):
            _check_literal(cast, source)
    except _Refused as refusal:
        raise coded(place, *refusal.args) from None
    except (sqlglot.errors.SqlglotError, ValueError, IndexError, RecursionError):
        code = "E-EXPR-005" if "x'" in source.lower() else "E-EXPR-001"
        raise coded(place, code, f"Cannot read the expression '{source}'.") from None
    return tree.pop()


def _check_literal(cast: exp.Cast, source: str) -> None:
    typed = cast.this.is_string and cast.to.is_type(*exp.DataType.TEMPORAL_TYPES) and not cast.to.is_type("time")
    if typed and "cast" not in source.lower():
        try:
            datetime.fromisoformat(cast.this.name)
        except ValueError:
            raise _Refused("E-EXPR-004", f"'{cast.this.name}' is no date or timestamp.") from None


def type_sql(name: str, place: Place) -> str:
    try:
        return parse(f"CAST(x AS {name})", place).args["to"].sql("duckdb")  # type: ignore[no-any-return]
    except Exception:
        raise coded(place, "E-TYPE-001", f"There is no type '{name}'.") from None


def to_sql(tree: exp.Expr, place: Place, is_map: Callable[[exp.Expr], bool] = lambda _: False) -> str:
    root = exp.paren(tree)
    # From the inside out, since each replacement keeps its operands.
    for node in reversed(list(root.find_all(exp.Bracket, exp.DPipe, exp.ArraySize))):
        if isinstance(node, exp.DPipe):
            for side in ("this", "expression"):
                node.set(side, exp.cast(node.args[side], "text"))
        elif isinstance(node, exp.ArraySize):
            node.replace(_call("cardinality" if is_map(node.this) else "len", [node.this]))
        elif not (node.expressions[0].is_string or is_map(node.this)):
            # From 0, and never from the end.
            index = exp.paren(node.expressions[0])
            node.replace(_call("list_extract", [node.this, exp.case().when(index >= 0, index + 1)]))
    try:
        return root.this.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)  # type: ignore[no-any-return]
    except sqlglot.errors.UnsupportedError as error:
        raise coded(place, "E-EXPR-001", f"DuckDB cannot run this expression: {error}") from None


def _call(name: str, args: Sequence[exp.Expr]) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(args))
