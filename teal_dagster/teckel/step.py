"""What the function of one transformation has to work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlglot import exp

from teal_dagster.datafiles.sql import quote
from teal_dagster.errors import Place, did_you_mean
from teal_dagster.project.sqlglot_log import quietly
from teal_dagster.teckel.expressions.syntax import errors_at, parse
from teal_dagster.teckel.expressions.translator import Translator
from teal_dagster.teckel.fields import Fields, coded

#: Each column's name with its DuckDB type.
Columns = Mapping[str, Any]


class NeedsData(Exception):
    """The query depends on columns or values that are not known yet."""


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
    #: Gives the type of a query's first column, if it is known.
    first_type: Callable[[str], str | None]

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
        tree = parse(source, place)
        alias = tree.alias if isinstance(tree, exp.Alias) else None
        if alias and not named:
            raise coded(place, "E-EXPR-001", f"'{source}' cannot have a name here.")
        is_column = isinstance(tree, exp.Column | exp.Star)
        sql = self.translate(tree.unalias(), place)
        if not named:
            return f"({sql})"
        return f"{sql} AS {quote(alias or source.strip())}" if alias or not is_column else sql

    @quietly()
    def translate(self, tree: exp.Expr, place: Place, clauses: str = "") -> str:
        """`clauses` are the FILTER and OVER that follow an aggregate."""
        root = exp.paren(tree)
        for column in list(root.find_all(exp.Column)):
            self._resolve(column, place)
        columns = [one.sql("duckdb") for one in root.find_all(exp.Column) if not one.is_star]
        with errors_at(place):
            return Translator(partial(self.type_of, columns=columns)).sql(root.this, clauses)

    def type_of(self, sql: str, variables: Mapping[str, str] = {}, columns: Iterable[str] = ()) -> str | None:
        """Grouping by the `columns` that it names lets `sql` mix them with aggregates."""
        tables = [self.table(asset) for asset in self.scope]
        tables += [f"(SELECT CAST(NULL AS {kind}) AS {name})" for name, kind in variables.items()]
        keys = listed(dict.fromkeys([*columns, *variables]))
        return self.first_type(f"SELECT {sql} FROM {listed(tables)}{f' GROUP BY {keys}' if keys else ''}")

    def condition(self, key: str, fields: Fields | None = None) -> str:
        """DuckDB would take a number or text for a condition."""
        sql = self.expression(key, fields)
        if (kind := self.type_of(sql)) not in (None, "BOOLEAN", '"NULL"'):
            raise coded(self.fields.place, "E-EXPR-001", f"A condition must be true or false, and this is {kind}.")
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
