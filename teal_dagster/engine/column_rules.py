"""The tests in a model's `columns`, as SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine.fields import named_column
from teal_dagster.errors import DatabaseError
from teal_dagster.project.model import VALID_TO, Check, Model


class ColumnRules:
    def __init__(self, session: Session, model: Model, locate: Callable[[str], tuple[Model, Relation]]) -> None:
        """`locate` says where a model's rows can be read in this session."""
        self.session, self.model, self.locate = session, model, locate

    def suspects(self, checks: Iterable[Check]) -> list[Check]:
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

    def failing_rows(self, check: Check) -> str:
        rule, name, rows = check.rule, self._column(check), self._rows(self.model.name)
        assert rule
        if rule.kind == "unique":
            repeated = f"WHERE {name} IS NOT NULL GROUP BY {name} HAVING count(*) > 1"
            return f"SELECT {name}, count(*) AS occurrences FROM {rows} AS t {repeated}"
        if rule.kind != "references":
            return f"SELECT * FROM {rows} AS t WHERE {self._is_bad(check)}"
        columns = self.session.columns(self.locate(rule.parent)[1])
        key = self.session.quote(named_column(rule.parent_column, columns, "references", check.place).name)
        orphan = self.session.absent(name, self._rows(rule.parent), key)
        return f"SELECT t.* FROM {rows} AS t WHERE {name} IS NOT NULL AND {orphan}"

    def _rows(self, name: str) -> str:
        model, relation = self.locate(name)
        table = self.session.sql(relation)
        # A closed version is still a parent, but only current rows are tested.
        current_only = model.profile.strategy == "scd2" and model is self.model
        return f"(SELECT * FROM {table} WHERE {VALID_TO} IS NULL)" if current_only else table

    @cached_property
    def _columns(self) -> list[Column]:
        return self.session.columns(self.locate(self.model.name)[1])

    def _column(self, check: Check) -> str:
        assert check.rule
        return f"t.{self.session.quote(named_column(check.rule.column, self._columns, 'columns', check.place).name)}"

    def _is_bad(self, check: Check) -> str:
        assert check.rule
        if check.rule.kind == "not_null":
            return f"{self._column(check)} IS NULL"
        return f"{self._column(check)} NOT IN ({', '.join(map(self.session.literal, check.rule.values))})"

    def _count(self, check: Check) -> str | None:
        assert check.rule
        if check.rule.kind == "unique":
            return f"count({self._column(check)}) - count(DISTINCT {self._column(check)})"
        return None if check.rule.kind == "references" else f"count(CASE WHEN {self._is_bad(check)} THEN 1 END)"
