"""A diff as text, as JSON, or as Markdown for a pull request."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from teal_dagster.cli.tables import printable, table_lines
from teal_dagster.engine.diff.results import TableDiff
from teal_dagster.operations.diff import DiffReport


def as_json(report: DiffReport) -> str:
    tables = [{**asdict(table), "differs": table.differs} for table in report.tables]
    return json.dumps({**asdict(report), "tables": tables, "differs": report.differs}, indent=2)


class TextFormat:
    def show(self, report: DiffReport) -> str:
        blocks = [block for table in report.tables for block in self._blocks(report, table)]
        differing, total = sum(table.differs for table in report.tables), len(report.tables)
        sides = f"{self.text(report.before)} and {self.text(report.after)}"
        summary = f"{differing} of {total} differ between {sides}." if total else f"Nothing to compare between {sides}."
        return "\n\n".join([*blocks, *map(self.text, report.notes), summary])

    def text(self, value: str | None) -> str:
        return printable(value)

    def heading(self, title: str, facts: Sequence[str]) -> str:
        return "\n  ".join([title, *facts])

    def table(self, caption: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
        return "\n    ".join([f"  {caption}", *table_lines(columns, rows)])

    def _blocks(self, report: DiffReport, diff: TableDiff) -> Iterator[str]:
        yield self.heading(self.text(diff.name), list(self._facts(report, diff)))
        changes = [
            [*row.key.values(), name, row.before[name], value]
            for row in diff.changed_examples
            for name, value in row.after.items()
        ]
        if changes:
            yield self.table("Changed, for example:", [*diff.key, "column", report.before, report.after], changes)
        for side, rows in ((report.before, diff.removed_examples), (report.after, diff.added_examples)):
            if rows:
                caption = f"Only in {self.text(side)}, for example:"
                yield self.table(caption, list(rows[0]), [list(row.values()) for row in rows])

    def _facts(self, report: DiffReport, diff: TableDiff) -> Iterator[str]:
        text = self.text
        if diff.rows_before is None:
            yield f"New, with {diff.rows_after:,} row{'s' * (diff.rows_after != 1)}"
        else:
            yield f"Rows: {diff.rows_before:,} -> {diff.rows_after:,}" + ("" if diff.differs else ", no differences")
        for verb, columns in (("added", diff.added_columns), ("removed", diff.removed_columns)):
            if columns:
                yield f"Columns {verb}: {', '.join(text(f'{name} {kind}') for name, kind in columns.items())}"
        for name, (old, new) in diff.retyped_columns.items():
            yield f"Column retyped: {text(name)}, {text(old)} -> {text(new)}"
        if diff.rows_before is not None and (diff.removed_rows or diff.added_rows):
            sides = ((report.before, diff.removed_rows), (report.after, diff.added_rows))
            yield from (f"Only in {text(side)}: {count:,}" for side, count in sides if count)
        if diff.changed_rows:
            counts = ", ".join(f"{text(name)} in {count:,}" for name, count in diff.changes_by_column.items())
            yield f"Changed, by {text(', '.join(diff.key))}: {diff.changed_rows:,} ({counts})"
        yield from map(text, diff.notes)


class MarkdownFormat(TextFormat):
    def text(self, value: str | None) -> str:
        """In a code span nothing is a link, a mention or HTML."""
        if not value:
            return "*NULL*" if value is None else "*empty*"
        fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", value))])
        padding = " " * (value[0] in "` " or value[-1] in "` ")
        return f"{fence}{padding}{printable(value)}{padding}{fence}"

    def heading(self, title: str, facts: Sequence[str]) -> str:
        return "\n- ".join([f"### {title}\n", *facts])

    def table(self, caption: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
        cells = [[self.text(cell).replace("|", "\\|") for cell in row] for row in (columns, *rows)]
        cells.insert(1, ["---"] * len(columns))
        return "\n".join([caption, "", *(f"| {' | '.join(row)} |" for row in cells)])
