"""Turns the column names in a profile into SQL."""

from __future__ import annotations

from collections.abc import Sequence

import sqlglot
from sqlglot import exp

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.errors import Place, ProjectError, did_you_mean
from teal_dagster.project.findings import mistake
from teal_dagster.project.sqlglot_log import quietly


def find_column(name: str, columns: Sequence[Column]) -> Column | None:
    bare = name[1:-1] if name[:1] + name[-1:] in ('""', "``") else name
    exact = (column for column in columns if column.name in (name, bare))
    return next(exact, None) or next((column for column in columns if column.name.lower() == bare.lower()), None)


def named_column(name: str, columns: Sequence[Column], key: str, place: Place) -> Column:
    if column := find_column(name, columns):
        return column
    raise _not_returned(name, columns, key, place)


@quietly()
def index_field(session: Session, field: str, columns: Sequence[Column], key: str, place: Place) -> str:
    """Return a column's quoted name. As in Teal, a field may also be `name desc` or an expression of columns."""
    if column := find_column(field, columns):
        return session.quote(column.name)
    dialect = session.backend.dialect
    try:
        (query,) = sqlglot.parse(f"SELECT 1 ORDER BY {field}", dialect)
        terms = query.args["order"].expressions if isinstance(query, exp.Select) else []
    except (sqlglot.errors.SqlglotError, ValueError, KeyError):
        terms = []
    used = [reference for term in terms for reference in term.find_all(exp.Column)]
    if not used:
        raise _not_returned(field, columns, key, place)
    for reference in used:
        reference.set("this", exp.to_identifier(named_column(reference.name, columns, key, place).name, quoted=True))
    for term in terms:
        if not isinstance(term.this, exp.Column):
            term.set("this", exp.paren(term.this))
    return ", ".join(term.sql(dialect, comments=False) for term in terms)


def _not_returned(name: str, columns: Sequence[Column], key: str, place: Place) -> ProjectError:
    names = [column.name for column in columns]
    hint = did_you_mean(name, names, f"It returns: {', '.join(names)}.")
    return mistake(place, f"'{key}' names the column '{name}', which the query does not return.{hint}")
