"""Pairs the columns of two relations, and makes each pair comparable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import find_column

_NUMBERS = {Family.INTEGER, Family.DECIMAL, Family.FLOAT}
_MOMENTS = {Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ}
_HAS_EQUALITY = _NUMBERS | _MOMENTS | {Family.BOOLEAN, Family.BINARY, Family.TIME, Family.UUID}


@dataclass(frozen=True)
class Pair:
    """One column on both sides."""

    columns: tuple[Column, Column]
    #: For each side, an expression that is equal only for the same value.
    terms: tuple[str, str]

    @property
    def name(self) -> str:
        return self.columns[1].name


def paired(session: Session, before: Sequence[Column], after: Sequence[Column]) -> list[Pair]:
    matches = ((find_column(new.name, before), new) for new in after)
    return [_pair(session, old, new) for old, new in matches if old]


def _pair(session: Session, old: Column, new: Column) -> Pair:
    families = {old.type.family, new.type.family}
    terms = [session.quote(old.name), session.quote(new.name)]
    if Family.DECIMAL in families and Family.FLOAT not in families and families <= _NUMBERS:
        # ClickHouse would cut one side to the other's scale.
        first, second = (one.as_decimal() if one.family is Family.INTEGER else one for one in (old.type, new.type))
        if first != second and (both := first.widened(second)) and (type_name := session.type_name(both)):
            terms = [session.cast(term, type_name) for term in terms]
    elif families == {Family.FLOAT, Family.DECIMAL} or families == {Family.FLOAT, Family.INTEGER}:
        terms = [session.cast(term, session.type_name(SqlType(Family.FLOAT, 64)) or "") for term in terms]
    elif not (families <= _HAS_EQUALITY and (len(families) == 1 or families <= _MOMENTS)):
        terms = [session.exact_text(term) for term in terms]
    return Pair((old, new), (terms[0], terms[1]))


def equal(left: str, right: str, pair: Pair) -> str:
    """NULL equals NULL, and NaN equals NaN."""
    both_nan = f" OR ({left} <> {left} AND {right} <> {right})" * (pair.columns[0].type.family is Family.FLOAT)
    return f"({left} = {right} OR ({left} IS NULL AND {right} IS NULL){both_nan})"
