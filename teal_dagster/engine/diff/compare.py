"""Finds the rows that differ. They go to a temporary table, from which the counts and the examples come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Family
from teal_dagster.engine.columns import find_column
from teal_dagster.engine.diff.columns import Pair, equal, paired
from teal_dagster.engine.diff.results import ChangedRow, Row, TableDiff
from teal_dagster.project.resolver import Relation
from teal_dagster.secrets import mask

EXAMPLES = 5
_CELL_LENGTH = 200
_REMOVED, _CHANGED, _ADDED = range(3)


def compare(session: Session, name: str, before: Relation, after: Relation, key: Sequence[str]) -> TableDiff:
    old, new = session.columns(before), session.columns(after)
    pairs = paired(session, old, new)
    diff = TableDiff(name, session.count(before), session.count(after))
    diff.added_columns = {one.name: one.type.name for one in new if all(one != pair.columns[1] for pair in pairs)}
    diff.removed_columns = {one.name: one.type.name for one in old if all(one != pair.columns[0] for pair in pairs)}
    types = {pair.name: (pair.columns[0].type, pair.columns[1].type) for pair in pairs}
    diff.retyped_columns = {
        column: (first.name, second.name)
        for column, (first, second) in types.items()
        if first != second or (first.family in (Family.NESTED, Family.OTHER) and first.name != second.name)
    }
    if pairs:
        _Rows(session, (before, after), pairs, diff).compare(key)
    return diff


class _Rows:
    def __init__(self, session: Session, sides: tuple[Relation, Relation], pairs: list[Pair], diff: TableDiff) -> None:
        self.session, self.sides, self.pairs, self.diff = session, sides, pairs, diff

    def compare(self, key: Sequence[str]) -> None:
        keys = self._usable(key)
        self.diff.key = [pair.name for pair in keys]
        self.values = [pair for pair in self.pairs if keys and pair not in keys]
        #: What tells rows apart.
        self.identity = [one for pair in keys for one in self._without_nulls(pair)] or self.pairs
        self.keys = [f"k{at}" for at in range(len(self.identity))]
        differences = self._by_key() if keys else self._as_multiset()
        self._count(differences)
        if self.diff.removed_rows or self.diff.added_rows or self.diff.changed_rows:
            self._take_examples(differences)

    def _usable(self, key: Sequence[str]) -> list[Pair]:
        columns = {pair.columns[1]: pair for pair in self.pairs}
        found = [find_column(name, list(columns)) for name in key]
        keys = [columns[column] for column in found if column]
        if len(keys) < len(key):
            problem = f"'{key[found.index(None)]}' is not a column of both sides"
        elif keys and not all(self._is_unique(side, keys) for side in (0, 1)):
            problem = f"({', '.join(key)}) is not unique"
        else:
            return keys
        self.diff.notes.append(f"The key {problem}, so whole rows were compared.")
        return []

    def _has_nulls(self, side: int, pair: Pair) -> bool:
        return self.session.has_rows(self.sides[side], f"{self.session.quote(pair.columns[side].name)} IS NULL")

    def _is_unique(self, side: int, keys: Sequence[Pair]) -> bool:
        session, table = self.session, self.sides[side]
        names = {pair.columns[side].name for pair in keys}
        indexes = session.indexes(table) if table.schema else []
        indexed = any(one.unique and {field.strip("\"`'") for field in one.fields} <= names for one in indexes)
        if indexed and not any(self._has_nulls(side, pair) for pair in keys):
            return True
        terms = ", ".join(pair.terms[side] for pair in keys)
        return not session.rows(f"SELECT 1 FROM {session.sql(table)} GROUP BY {terms} HAVING count(*) > 1 LIMIT 1")

    def _without_nulls(self, pair: Pair) -> list[Pair]:
        """A join that takes NULL for NULL could use no hash on PostgreSQL."""
        if not (self._has_nulls(0, pair) or self._has_nulls(1, pair)):
            return [pair]
        session = self.session
        names = [session.quote(column.name) for column in pair.columns]
        old, new = (session.exact_text(f"coalesce({session.as_text(name)}, '')") for name in names)
        was_null, is_null = (f"CASE WHEN {name} IS NULL THEN 1 ELSE 0 END" for name in names)
        return [replace(pair, terms=(old, new)), replace(pair, terms=(was_null, is_null))]

    def _side(self, side: int, *more: str) -> str:
        terms = [f"{pair.terms[side]} AS _teal_{key}" for pair, key in zip(self.identity, self.keys, strict=True)]
        return f"SELECT {', '.join([*terms, *more])} FROM {self.session.sql(self.sides[side])}"

    def _as_multiset(self) -> Relation:
        keys = ", ".join(f"_teal_{key}" for key in self.keys)
        both = f"{self._side(0, '-1 AS _teal_side')} UNION ALL {self._side(1, '1 AS _teal_side')}"
        return self.session.stage(
            f"SELECT CASE WHEN sum(_teal_side) < 0 THEN {_REMOVED} ELSE {_ADDED} END AS state, "
            f"abs(sum(_teal_side)) AS times, {', '.join(f'_teal_{key} AS {key}' for key in self.keys)} "
            f"FROM {subquery(both)} GROUP BY {keys} HAVING sum(_teal_side) <> 0"
        )[0]

    def _by_key(self) -> Relation:
        session = self.session
        old, new = (
            session.joinable(
                self._side(
                    side,
                    "1 AS _teal_side",
                    *(f"{one.terms[side]} AS _teal_v{at}" for at, one in enumerate(self.values)),
                )
            )
            for side in (0, 1)
        )
        flags = [
            f"CASE WHEN {equal(f'a._teal_v{at}', f'b._teal_v{at}', pair)} THEN 0 ELSE 1 END"
            for at, pair in enumerate(self.values)
        ]
        # ClickHouse fills a missing side with zeros.
        is_new, is_gone = (f"coalesce({side}._teal_side, 0) = 0" for side in "ab")
        columns = [
            f"CASE WHEN {is_new} THEN {_ADDED} WHEN {is_gone} THEN {_REMOVED} ELSE {_CHANGED} END AS state",
            "1 AS times",
            *(f"CASE WHEN {is_new} THEN b._teal_{key} ELSE a._teal_{key} END AS {key}" for key in self.keys),
            *(f"{flag} AS c{at}" for at, flag in enumerate(flags)),
        ]
        matching = " AND ".join(f"a._teal_{key} = b._teal_{key}" for key in self.keys)
        differs = " OR ".join([is_new, is_gone, *(f"{flag} = 1" for flag in flags)])

        def query(join: str, condition: str) -> str:
            tables = f"{subquery(old, 'a')} {join} JOIN {subquery(new, 'b')}"
            return f"SELECT {', '.join(columns)} FROM {tables} ON {matching} WHERE {condition}"

        if session.has_full_join:
            return session.stage(query("FULL", differs))[0]
        table, _ = session.stage(query("LEFT", differs))
        session.execute(f"INSERT INTO {session.sql(table)} {query('RIGHT', is_new)}")
        return table

    def _count(self, differences: Relation) -> None:
        session, diff = self.session, self.diff
        sums = ["times", *(f"c{at}" for at in range(len(self.values)))]
        totals = ", ".join(session.as_text(f"sum({name})") for name in sums)
        found = session.rows(f"SELECT state, {totals} FROM {session.sql(differences)} GROUP BY state")
        counts = {int(state): list(map(int, numbers)) for state, *numbers in found}
        diff.removed_rows, diff.changed_rows, diff.added_rows = (
            counts.get(state, [0])[0] for state in (_REMOVED, _CHANGED, _ADDED)
        )
        by_column = zip(self.values, counts.get(_CHANGED, [0])[1:], strict=False)
        diff.changes_by_column = {pair.name: count for pair, count in by_column if count}

    def _take_examples(self, differences: Relation) -> None:
        session, diff = self.session, self.diff
        rank = f"row_number() OVER (PARTITION BY state ORDER BY {', '.join(self.keys)})"
        ranked = f"SELECT d.*, {rank} AS place FROM {session.sql(differences)} AS d"
        picked, _ = session.stage(f"SELECT * FROM {subquery(ranked)} WHERE place <= {EXAMPLES}")
        before, after = self._rows_of(0, picked), self._rows_of(1, picked)
        diff.removed_examples = [row for (state, *_), row in before.items() if state == _REMOVED]
        diff.added_examples = [row for (state, *_), row in after.items() if state == _ADDED]
        for label in (label for label in before if label[0] == _CHANGED and label in after):
            changed = [pair.name for pair, flag in zip(self.values, label[2:], strict=True) if flag]
            parts = ((after, diff.key), (before, changed), (after, changed))
            diff.changed_examples.append(
                ChangedRow(*({name: rows[label][name] for name in names} for rows, names in parts))
            )

    def _rows_of(self, side: int, picked: Relation) -> dict[tuple[int, ...], Row]:
        """Return the picked rows of one side, by their state, their place and which of their columns changed."""
        session = self.session
        labels = [f"p.{name}" for name in ("state", "place", *(f"c{at}" for at in range(len(self.values))))]
        cells = {f"_teal_t{at}": session.quote(pair.columns[side].name) for at, pair in enumerate(self.pairs)}
        matching = " AND ".join(
            f"s._teal_{key} = p.{key}" if self.diff.key else equal(f"s._teal_{key}", f"p.{key}", pair)
            for key, pair in zip(self.keys, self.identity, strict=True)
        )
        rows = subquery(self._side(side, *(f"{name} AS {alias}" for alias, name in cells.items())), "s")
        found = session.rows(
            f"SELECT DISTINCT {', '.join([*labels, *(session.as_text(f's.{alias}') for alias in cells)])} "
            f"FROM {rows} CROSS JOIN {session.sql(picked)} AS p WHERE {matching} ORDER BY p.place"
        )
        return {
            tuple(map(int, row[: len(labels)])): {
                pair.name: cell and mask(cell)[:_CELL_LENGTH]
                for pair, cell in zip(self.pairs, row[len(labels) :], strict=True)
            }
            for row in found
        }
