"""Which of a copy's columns a query needs. In any doubt, it needs them all."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches

from sqlglot import exp

from teal_dagster.backends.types import Column
from teal_dagster.project.table_names import parse

# These reach columns without spelling their names.
_UNNAMED = re.compile(r'\bcolumns\b|\bnatural\b|pivot\b|#\d|u&"', re.IGNORECASE)
# Any other name may be cut, folded or escaped on its way into SQL.
_PLAIN_NAME = re.compile(r"[\w -]{1,63}", re.ASCII)


def mentions(sql: str, name: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))


class ColumnUse:
    def __init__(self, sql: str, dialect: str, copy: str) -> None:
        self.sql, self.copy = sql, copy.lower()
        trees = parse(sql, dialect)
        self.query = trees[0] if len(trees) == 1 and isinstance(trees[0], exp.Query) else None

    def needed(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns whose names the SQL has anywhere, if it can reach no others."""
        names = {column.name.lower() for column in columns}
        if not (self.query and self._only_by_name(self.query, names)):
            return list(columns)
        # So that the database can suggest the right name for a misspelled one.
        unknown = {one.name.lower() for one in self.query.find_all(exp.Column)} - names
        meant = {match for name in unknown for match in get_close_matches(name, names, 1, 0.8)}
        return [
            one
            for one in columns
            if mentions(self.sql, one.name) or one.name.lower() in meant or not _PLAIN_NAME.fullmatch(one.name)
        ] or [columns[0]]

    def selected(self, columns: Sequence[Column]) -> list[Column] | None:
        """Return the column behind each of the query's, if it does nothing but select some, each once."""
        query, by_name = self.query, {column.name.lower(): column for column in columns}
        if not (isinstance(query, exp.Select) and _parts(query) == {"expressions", "from_"}):
            return None
        if not self._is_whole_copy(table := query.args["from_"].this) or len(by_name) < len(columns):
            return None
        found: list[Column] = []
        for term in query.expressions:
            node = term.this if isinstance(term, exp.Alias) else term
            if isinstance(node, exp.Column):
                if _parts(node) - {"this", "table"} or node.table.lower() not in ("", table.alias_or_name.lower()):
                    return None
                node = node.this
            if isinstance(node, exp.Star) and not _parts(node):
                found += columns
            elif isinstance(node, exp.Identifier) and node.name.lower() in by_name and not _is_keyword(node):
                found.append(by_name[node.name.lower()])
            else:
                return None
        # In ClickHouse an alias hides the column of its name.
        hides = any(term.alias.lower() in by_name.keys() - {term.unalias().name.lower()} for term in query.expressions)
        is_plain = all(_PLAIN_NAME.fullmatch(one.name) for one in columns) or found == list(columns)
        return found if is_plain and not hides and len(set(found)) == len(found) else None

    def _is_whole_copy(self, table: exp.Expr) -> bool:
        if not (isinstance(table, exp.Table) and table.name.lower() == self.copy):
            return False
        return _parts(table) <= {"this", "alias"} and not table.alias_column_names

    def _only_by_name(self, query: exp.Expr, names: set[str]) -> bool:
        # An unknown function may read the copy itself.
        if _UNNAMED.search(self.sql) or query.find(exp.Anonymous, exp.Command, exp.DML):
            return False
        identifiers = list(query.find_all(exp.Identifier))
        if sum(one.name.lower() == self.copy for one in identifiers) != mentions(self.sql, self.copy):
            return False
        tables = [one for one in query.find_all(exp.Table) if one.name.lower() == self.copy]
        if not all(self._is_whole_copy(one) and _has_select_list(one) for one in tables):
            return False
        own = {self.copy, *(one.alias_or_name.lower() for one in tables)}
        # Anywhere else, the table's name stands for its whole row. So does PostgreSQL's `t.to_json`.
        return all(
            isinstance(one.parent, exp.Table | exp.TableAlias)
            or (isinstance(one.parent, exp.Column) and one.arg_key == "table" and one.parent.name.lower() in names)
            for one in identifiers
            if one.name.lower() in own
        )


def _parts(node: exp.Expr) -> set[str]:
    return {key for key, value in node.args.items() if value}


def _is_keyword(name: exp.Identifier) -> bool:
    """Without quotes, these are functions, also beside a column of that name."""
    return not name.quoted and bool(re.fullmatch(r"(?i)(\w+_)?user|(current|utc)_\w+|localtime\w*", name.name))


def _has_select_list(table: exp.Table) -> bool:
    """Tell whether the table is read by a SELECT that has no star, except in count(*)."""
    select = table.parent.parent if isinstance(table.parent, exp.From | exp.Join) else None
    if not (isinstance(select, exp.Select) and select.expressions):
        return False
    return all(
        isinstance(one.parent, exp.Count) or one.parent_select is not select for one in select.find_all(exp.Star)
    )
