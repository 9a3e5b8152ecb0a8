"""How two relations differ."""

from __future__ import annotations

from dataclasses import dataclass, field

Row = dict[str, str | None]


@dataclass(frozen=True)
class ChangedRow:
    key: Row
    #: Only the columns that differ.
    before: Row
    after: Row


@dataclass
class TableDiff:
    name: str
    #: None if there is no such table.
    rows_before: int | None = None
    rows_after: int | None = None
    #: Each column's name with its type, or with both types.
    added_columns: dict[str, str] = field(default_factory=dict)
    removed_columns: dict[str, str] = field(default_factory=dict)
    retyped_columns: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: Empty if the rows were compared as a multiset.
    key: list[str] = field(default_factory=list)
    removed_rows: int = 0
    added_rows: int = 0
    changed_rows: int = 0
    changes_by_column: dict[str, int] = field(default_factory=dict)
    removed_examples: list[Row] = field(default_factory=list)
    added_examples: list[Row] = field(default_factory=list)
    changed_examples: list[ChangedRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        columns = self.added_columns or self.removed_columns or self.retyped_columns
        rows = self.removed_rows or self.added_rows or self.changed_rows
        return bool(columns or rows or self.rows_before != self.rows_after)
