"""What the function of one transformation has to work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from teal_dagster.errors import Place, did_you_mean
from teal_dagster.project.pipelines import expressions
from teal_dagster.project.pipelines.fields import Fields, Primitive, coded

#: Each column's name with its DuckDB type.
Columns = Mapping[str, Any]


class NeedsData(Exception):
    """The query depends on columns or values that are not known yet."""


def quote(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(value: Primitive) -> str:
    return exp.convert(value).sql("duckdb")


def listed(terms: Iterable[str]) -> str:
    return ", ".join(terms)


@dataclass
class Step:
    name: str
    fields: Fields
    #: For each asset before this one: its name in SQL, and its columns if they are known.
    tables: Mapping[str, str]
    shapes: Mapping[str, Columns | None]
    #: The assets whose columns an expression can name.
    scope: list[str]
    #: Runs a query on those assets.
    fetch: Callable[[str], list[tuple[Any, ...]]]
    require_boolean: Callable[[str], None]

    def table(self, asset: str) -> str:
        return f"{self.tables[asset]} AS {quote(asset)}"

    @property
    def source(self) -> str:
        return self.table(self.scope[0])

    def columns(self, asset: str | None = None) -> Columns:
        if (columns := self.shapes[asset or self.scope[0]]) is None:
            raise NeedsData
        return columns

    def find(self, name: str, asset: str | None = None) -> str | None:
        """Return a column's stored name. An exact match comes first."""
        columns = self.shapes[asset or self.scope[0]]
        if columns is None or name in columns:
            return name
        return next((one for one in columns if one.lower() == name.lower()), None)

    def column_name(self, written: Any, place: Place, asset: str | None = None) -> str:
        if not isinstance(written, str):
            raise coded(place, "E-X-VALUE", "A column's name must be text.")
        name = written.strip().strip("`")
        qualifier, _, bare = name.partition(".")
        found = self.find(name, asset) or (qualifier in self.tables and self.find(bare.strip("`"), asset))
        if not found:
            raise self._missing(name, place, asset or self.scope[0])
        return found

    def column_names(self, key: str, *, optional: bool = False) -> list[str]:
        return [self.column_name(*item) for item in self.fields.items(key, optional=optional)]

    def column_list(self, key: str, *, optional: bool = False) -> str:
        return listed(map(quote, self.column_names(key, optional=optional)))

    def _missing(self, name: str, place: Place, asset: str) -> Exception:
        columns = self.columns(asset)
        if both := [one for one in columns if one.lower().endswith(f".{name.lower()}")]:
            return coded(place, "E-JOIN-001", f"'{name}' is ambiguous. Write {' or '.join(both)}.")
        hint = did_you_mean(name, columns, f"It has: {listed(columns)}.")
        return coded(place, "E-COL-001", f"'{asset}' has no column '{name}'.{hint}")

    def sql(self, source: Any, place: Place, *, named: bool = False) -> str:
        """Translate an expression. With `named` it may have an alias, and gets its own text as one otherwise."""
        tree = expressions.parse(source, place)
        alias = tree.alias if isinstance(tree, exp.Alias) else None
        if alias and not named:
            raise coded(place, "E-EXPR-001", f"'{source}' cannot have a name here.")
        is_column = isinstance(tree, exp.Column | exp.Star)
        sql = self.translate(tree.unalias(), place)
        if not named:
            return f"({sql})"
        return f"{sql} AS {quote(alias or source.strip())}" if alias or not is_column else sql

    def translate(self, tree: exp.Expr, place: Place) -> str:
        root = exp.paren(tree)
        for column in list(root.find_all(exp.Column)):
            self._resolve(column, place)
        return expressions.to_sql(root.this, place, self._is_map)

    def condition(self, key: str, fields: Fields | None = None) -> str:
        """DuckDB would take a number or text for a condition."""
        sql = self.expression(key, fields)
        self.require_boolean(f"SELECT {sql} FROM {self.source}")
        return sql

    def expression(self, key: str, fields: Fields | None = None) -> str:
        fields = fields or self.fields
        return self.sql(fields.value(key), fields.at(key))

    def select_list(self, key: str) -> str:
        return listed(self.sql(source, place, named=True) for source, place in self.fields.items(key))

    def _resolve(self, column: exp.Column, place: Place) -> None:
        """After a join, a name that both sides had is `asset.column`, and any other has lost its qualifier."""
        first, *rest = (part.name for part in column.parts)
        if column.is_star:
            return
        for asset in [first] if first in self.scope and rest else self.scope:
            options = [(first, rest)]
            if rest and first in self.tables:
                options = [(f"{first}.{rest[0]}", rest[1:]), (rest[0], rest[1:]), *options]
                options = options[1:] if self.shapes[asset] is None else options
            if found := next(((name, path) for written, path in options if (name := self.find(written, asset))), None):
                if len(self.scope) > 1 and first not in self.tables:
                    raise coded(place, "E-JOIN-001", f"In a join, write the column '{first}' as <asset>.{first}.")
                parts = [exp.to_identifier(name, quoted=True) for name in (asset, found[0], *found[1])]
                qualified: exp.Expr = exp.Column(this=parts[1], table=parts[0])
                column.replace(exp.Dot.build([qualified, *parts[2:]]) if found[1] else qualified)
                return
        qualified_by_asset = bool(rest) and first in self.tables
        raise self._missing(
            rest[0] if qualified_by_asset else first, place, first if first in self.scope else self.scope[0]
        )

    def _is_map(self, value: exp.Expr) -> bool:
        if isinstance(value, exp.Column) and (columns := self.shapes.get(value.table)):
            return str(columns.get(value.name)).startswith("MAP(")
        return isinstance(value, exp.Map | exp.VarMap)

    def ordering(self, key: str, *, optional: bool = False) -> str:
        terms = []
        for item, place in self.fields.items(key, optional=optional):
            if isinstance(item, str):
                terms.append(f"{quote(self.column_name(item, place))} ASC NULLS LAST")
                continue
            one = Fields(item, place, ("column", "direction", "nulls"))
            direction, nulls = (
                one.choice("direction", ("asc", "desc"), "asc"),
                one.choice("nulls", ("first", "last"), "last"),
            )
            terms.append(
                f"{quote(self.column_name(one.value('column'), place))} {direction.upper()} NULLS {nulls.upper()}"
            )
        return listed(terms)

    def with_columns(self, values: Mapping[str, str]) -> str:
        """Select all columns, with these replaced or added."""
        known = self.shapes[self.scope[0]] is not None
        replaced = {name: found for name in values if known and (found := self.find(name))}
        replacing = listed(f"{values[name]} AS {quote(found)}" for name, found in replaced.items())
        added = [f"{sql} AS {quote(name)}" for name, sql in values.items() if name not in replaced]
        return f"SELECT {listed([f'* REPLACE ({replacing})' if replacing else '*', *added])} FROM {self.source}"
