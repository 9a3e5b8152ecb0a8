"""A piece of DuckDB's SQL with its type, on which its translation often depends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

_KINDS = {
    "boolean": {exp.DType.BOOLEAN},
    "integer": exp.DataType.INTEGER_TYPES,
    "float": exp.DataType.FLOAT_TYPES,
    "decimal": {exp.DType.DECIMAL},
    "text": exp.DataType.TEXT_TYPES,
    "binary": {exp.DType.BINARY, exp.DType.VARBINARY},
    "date": {exp.DType.DATE},
    "time": {exp.DType.TIME, exp.DType.TIMETZ},
    "timestamp": exp.DataType.TEMPORAL_TYPES,
    "interval": {exp.DType.INTERVAL},
    "array": {exp.DType.ARRAY},
    "map": {exp.DType.MAP},
    "struct": {exp.DType.STRUCT},
    "variant": {exp.DType.JSON, exp.DType.VARIANT},
}


class ExpressionError(Exception):
    def __init__(self, message: str, code: str = "E-EXPR-001") -> None:
        super().__init__(message)
        self.code = code


def constant_sql(value: str | float | None) -> str:
    return exp.convert(value).sql("duckdb")


def duckdb_type(name: str) -> exp.DataType:
    # DuckDB too takes a bare NULL for an integer.
    return exp.DataType.build(name.replace('"NULL"', "INTEGER"), dialect="duckdb", udt=True)


def kind_of(dtype: exp.DataType | None) -> str | None:
    return next((kind for kind, types in _KINDS.items() if dtype and dtype.this in types), None)


def fields_of(struct: exp.DataType) -> dict[str, exp.DataType]:
    return {one.name: one.args["kind"] for one in struct.expressions if isinstance(one, exp.ColumnDef)}


@dataclass
class Value:
    sql: str
    #: Gives None while the inputs' columns are not known.
    find_type: Callable[[], exp.DataType | None]
    #: What the user wrote for it.
    written: exp.Expr = field(default_factory=exp.Null)

    @classmethod
    def typed(cls, sql: str, dtype: exp.DataType | None) -> Value:
        return cls(sql, lambda: dtype)

    def __str__(self) -> str:
        return self.sql

    @cached_property
    def dtype(self) -> exp.DataType | None:
        return self.find_type()

    @property
    def kind(self) -> str | None:
        return kind_of(self.dtype)

    @property
    def constant(self) -> str:
        if not self.written.is_string:
            raise ExpressionError("A pattern, a schema and a field's name must be text in quotes.")
        return self.written.name

    def fields(self) -> dict[str, Value]:
        """Return a struct's fields."""
        types = fields_of(self.dtype) if self.dtype else {}
        return {name: Value.typed(f"({self})[{constant_sql(name)}]", dtype) for name, dtype in types.items()}

    def each(self, convert: Callable[..., str]) -> str:
        """Return the list of what `convert` makes of an array's elements, or of a map's keys and values."""
        assert self.dtype
        if self.kind == "array":
            return f"list_transform({self}, lambda _item: {convert(Value.typed('_item', self.dtype.expressions[0]))})"
        key, value = map(Value.typed, ("_item['key']", "_item['value']"), self.dtype.expressions)
        return f"list_transform(map_entries({self}), lambda _item: {convert(key, value)})"


def unless_null(value: Value | str, sql: str) -> str:
    return f"CASE WHEN {value} IS NOT NULL THEN {sql} END"
