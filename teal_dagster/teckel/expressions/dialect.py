"""Teckel's syntax is Spark's, but for its strings and its order of NULLs."""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import SqlglotError

from teal_dagster.teckel.expressions.values import ExpressionError


# The compiled sqlglot allows no subclass of a parser, a generator or an expression.
class Teckel(Spark):
    NULL_ORDERING = "nulls_are_last"

    class Tokenizer(Spark.Tokenizer):
        QUOTES: ClassVar[list[Any]] = ["'"]
        STRING_ESCAPES: ClassVar[list[str]] = ["'"]


def read_type(name: str) -> exp.DataType:
    try:
        (dtype,) = Teckel().parse_into(exp.DataType, name)
    except (SqlglotError, ValueError):
        dtype = None
    if not isinstance(dtype, exp.DataType):
        raise ExpressionError(f"There is no type '{name}'.", "E-TYPE-001")
    return dtype
