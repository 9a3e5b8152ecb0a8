"""The tests in a model's `columns`, as SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column, Family
from teal_dagster.engine.checks.accepted_values import EXACT_NUMBERS, NUMBERS, as_stored
from teal_dagster.engine.columns import named_column
from teal_dagster.errors import DatabaseError
from teal_dagster.project.checks import ColumnCheck
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import VALID_TO, Model
from teal_dagster.project.resolver import Relation


def picked_rows(rows: str, check: ColumnCheck) -> str:
    # On lines of its own, since it may end in a comment.
    return f"SELECT * FROM {rows} AS t WHERE (\n{check.where}\n)"


class ColumnTests:
    def __init__(self, session: Session, model: Model, locate: Callable[[str], tuple[Model, Relation]]) -> None:
        """`locate` says where a model's rows can be read in this session."""
        self.session, self.model, self.locate = session, model, locate

    def suspects(self, checks: Iterable[ColumnCheck]) -> list[ColumnCheck]:
        """Return the checks that may fail, after one scan for all that need no other table."""
        checks = list(checks)
        counts = {check: count for check in checks if (count := self._count(check))}
        if len(counts) < 2:
            return checks
        try:
            (row,) = self.session.rows(f"SELECT {', '.join(counts.values())} FROM {self._rows(self.model.name)} AS t")
        except DatabaseError as error:
            raise DatabaseError(f"The tests in 'columns' cannot run: {error}") from None
        clean = {check for check, count in zip(counts, row, strict=True) if not count}
        return [check for check in checks if check not in clean]

    def failing_rows(self, check: ColumnCheck) -> str:
        rows = self._rows(self.model.name)
        if check.where:
            rows = f"({picked_rows(rows, check)})"
        if check.rule == "unique":
            name, key = self._name(check), self._exact(check)
            shown = name if key == name else f"min({self.session.as_text(name)})"
            repeated = f"WHERE {name} IS NOT NULL GROUP BY {key} HAVING count(*) > 1"
            alias = self.session.quote(self._column(check).name)
            return f"SELECT {shown} AS {alias}, count(*) AS occurrences FROM {rows} AS t {repeated}"
        condition = self._is_orphan(check) if check.rule == "references" else self._is_bad(check)
        return f"SELECT t.* FROM {rows} AS t WHERE {condition}"

    def _is_orphan(self, check: ColumnCheck) -> str:
        session, parent, name = self.session, check.parent, self._name(check)
        key = named_column(check.parent_column, session.columns(self.locate(parent)[1]), "references", check.place)
        sides, ours, theirs = [name, f"k.{session.quote(key.name)}"], self._column(check).type, key.type
        families = {ours.family, theirs.family}
        if Family.TEXT in families and families <= {Family.TEXT, Family.OTHER, *EXACT_NUMBERS}:
            sides = [session.exact_text(side) for side in sides]
        elif Family.DECIMAL in families and families <= {*EXACT_NUMBERS}:
            # ClickHouse would cut one side to the other's scale.
            first, second = (one.as_decimal() if one.family is Family.INTEGER else one for one in (ours, theirs))
            if (both := first.widened(second)) and (type_name := session.type_name(both)):
                sides = [session.cast(side, type_name) for side in sides]
        keys = f"(SELECT DISTINCT {sides[1]} AS parent_key FROM {self._rows(parent)} AS k)"
        return f"{name} IS NOT NULL AND {session.absent(sides[0], keys, 'parent_key')}"

    def _rows(self, name: str) -> str:
        model, relation = self.locate(name)
        table = self.session.sql(relation)
        # A closed version is still a parent, but only current rows are tested.
        current_only = model.profile.strategy == "scd2" and model is self.model
        return f"(SELECT * FROM {table} WHERE {VALID_TO} IS NULL)" if current_only else table

    @cached_property
    def _columns(self) -> list[Column]:
        return self.session.columns(self.locate(self.model.name)[1])

    def _column(self, check: ColumnCheck) -> Column:
        return named_column(check.column, self._columns, "columns", check.place)

    def _name(self, check: ColumnCheck) -> str:
        return f"t.{self.session.quote(self._column(check).name)}"

    def _exact(self, check: ColumnCheck) -> str:
        is_text = self._column(check).type.family is Family.TEXT
        return self.session.exact_text(self._name(check)) if is_text else self._name(check)

    def _is_bad(self, check: ColumnCheck) -> str:
        if check.rule == "not_null":
            return f"{self._name(check)} IS NULL"
        accepted = ", ".join(self._accepted(check, check.values))
        return f"{self._name(check)} IS NOT NULL" + (f" AND {self._exact(check)} NOT IN ({accepted})" * bool(accepted))

    def _accepted(self, check: ColumnCheck, values: Iterable[str]) -> list[str]:
        session, column = self.session, self._column(check)
        try:
            stored = [as_stored(value, column.type) for value in values]
        except ValueError as error:
            problem = f"'accepted_values' has '{error}', which is no number, but {column.name} is {column.type.name}."
            raise mistake(check.place, problem) from None
        literals = [session.literal(value) for value in stored if value is not None]
        if column.type.family is Family.TEXT:
            return [session.exact_text(literal) for literal in literals]
        if column.type.family in NUMBERS:
            # MySQL would compare a number with text as two floats.
            return [session.cast(literal, session.type_name(column.type) or column.type.name) for literal in literals]
        return literals

    def _count(self, check: ColumnCheck) -> str | None:
        if check.where:
            return None
        if check.rule == "unique":
            return f"count({self._name(check)}) - count(DISTINCT {self._exact(check)})"
        return None if check.rule == "references" else f"count(CASE WHEN {self._is_bad(check)} THEN 1 END)"
