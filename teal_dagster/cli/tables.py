"""Rows as aligned text."""

from __future__ import annotations

from collections.abc import Sequence


def table_lines(columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def printable(cell: str | None) -> str:
    """Escape what would break the line or steer the terminal."""
    return "NULL" if cell is None else "".join(char if char.isprintable() else repr(char)[1:-1] for char in cell)
