"""Finds what a query reads, and points it at other tables. The rest of its text stays as it was written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import TokenType

from teal_dagster.engine.changes.purity import called_names
from teal_dagster.errors import UsageError
from teal_dagster.project.table_names import file_paths, parse, tables_in

#: Ref and this print a schema of this form, with the number of the input.
MARK = "_teal_input_"
_MARKED = re.compile(rf'{MARK}(\d+)\.(?:\w+|"(?:[^"]|"")*")')
_MAKES_ROWS = re.compile(
    r"generate_?(series|subscripts)|range|unnest|numbers|zeros|values|jsonb?_\w+|regexp_\w+|string_to_table"
)
_READS_STORED = re.compile(
    r"dict(get|has|isin)\w*|joinget\w*|file|load_file|dblink\w*|\w+_to_xml\w*|pg_read_\w+|lo_\w+|(next|set|curr)val"
    r"|ts_stat"
)


@dataclass(frozen=True)
class Read:
    """One mention of a model, a table or a file."""

    name: str
    start: int
    end: int
    #: To write after the new name, so that columns can still be qualified with the old one.
    alias: str = ""
    node: exp.Expr | None = None


class Query:
    def __init__(self, text: str, dialect: str, marked: Sequence[str] = ()) -> None:
        """`marked` has the names that the numbers after MARK stand for."""
        self.text, self.dialect, self._marked = text, dialect, marked
        trees = parse(text, dialect)
        self.tree = trees[0] if len(trees) == 1 and isinstance(trees[0], exp.Query | exp.Values | exp.Pivot) else None
        self._functions: list[str] = []
        self.reads = list(self._reads())

    def _reads(self) -> Iterator[Read]:
        if not self.tree:
            yield from (Read(self._marked[int(one[1])], *one.span()) for one in _MARKED.finditer(self.text))
            return
        for table in tables_in(self.tree):
            if isinstance(table.this, exp.Identifier):
                yield self._read(table, needs_alias=not table.alias)
            elif (paths := file_paths(table)) and (span := self._call_span(table.this)):
                yield Read(paths[0], *span, node=table)
            else:
                self._functions.append(table.this.sql(self.dialect).partition("(")[0].lower() if table.this else "")
        ctes = {cte.alias for cte in self.tree.find_all(exp.CTE)}
        # ClickHouse's `x IN table`, with or without parentheses.
        for test in self.tree.find_all(exp.In) if self.dialect == "clickhouse" else ():
            for named in [test.args.get("field"), *test.expressions[: len(test.expressions) == 1]]:
                if isinstance(named, exp.Column) and (named.table or named.name not in ctes):
                    yield self._read(named, needs_alias=False)

    def _read(self, node: exp.Table | exp.Column, *, needs_alias: bool) -> Read:
        parts, name = node.parts, ".".join(part.name for part in node.parts)
        if name.startswith(MARK):
            name = self._marked[int(parts[0].name.removeprefix(MARK))]
        if not all("start" in part.meta for part in parts):
            raise UsageError(f"A unit test cannot replace {name} as it is written. Write it as schema.table.")
        end = parts[-1].meta["end"] + 1
        alias = f" AS {parts[-1].sql(self.dialect, comments=False)}" if needs_alias else ""
        return Read(name, parts[0].meta["start"], end, alias, node)

    def _call_span(self, call: exp.Expr) -> tuple[int, int] | None:
        """Find a file reader's call in the text, by its path."""
        inside = min((one.meta["start"] for one in call.find_all(exp.Literal) if "start" in one.meta), default=0)
        if not (opening := re.search(r"\w+\s*\([\s\[]*$", self.text[:inside])):
            return None
        depth = 0
        for token in Dialect.get_or_raise(self.dialect).tokenize(self.text):
            if token.start >= opening.start():
                depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
                if token.token_type is TokenType.R_PAREN and not depth:
                    return opening.start(), token.end + 1
        return None

    def refuse_hidden_reads(self, own_functions: Collection[str]) -> None:
        """On a real database, all that the query reads must be in sight."""
        if not self.tree or self.tree.find(exp.DML, exp.Into):
            raise UsageError("This SQL cannot be parsed as a plain query, so it might read stored rows.")
        called = [name for name in called_names(self.text) if name in own_functions or _READS_STORED.fullmatch(name)]
        if found := called + [name for name in self._functions if not _MAKES_ROWS.fullmatch(name)]:
            raise UsageError(f"{min(found)}() might read stored rows. Call it in a model of its own, and give that.")

    def reading(self, tables: Mapping[str, str]) -> str:
        """Return the text with each input's name replaced."""
        edits = [(read.start, read.end, tables[read.name] + read.alias) for read in self.reads]
        schemas = {read.node.db.lower() for read in self.reads if isinstance(read.node, exp.Table)} - {""}
        for column in self.tree.find_all(exp.Column) if self.tree else ():
            if column.db.lower() in schemas:
                edits.append((column.parts[0].meta["start"], column.args["table"].meta["start"], ""))
        return edited(self.text, edits)


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans, and keep the line numbers."""
    for start, end, new in sorted(set(edits), reverse=True):
        text = text[:start] + new + "\n" * text.count("\n", start, end) + text[end:]
    return text
