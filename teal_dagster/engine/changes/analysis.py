"""Finds all that a query reads, or the reason why that cannot be known."""

from __future__ import annotations

from sqlglot import exp

from teal_dagster.engine.changes.purity import IMPURE_CLASS, IMPURE_WORD, called_names
from teal_dagster.engine.state.record import Analysis
from teal_dagster.project.sqlglot_log import quietly
from teal_dagster.project.table_names import file_paths, parse, tables_in

#: The schema that Ref prints for this purpose.
MODEL_SCHEMA = "_teal_ref"
#: What the names and ids of a task print for this purpose. Digits, so that it parses with and without quotes.
STAMP = "73014592860"


@quietly()
def analyse(sql: str, dialect: str) -> Analysis:
    trees = parse(sql, dialect)
    query = trees[0].expression if trees and isinstance(trees[0], exp.Create) else next(iter(trees), None)
    if len(trees) != 1 or not isinstance(query, exp.Query | exp.Values | exp.Pivot) or query.find(exp.DML, exp.Command):
        return Analysis(doubt="its SQL cannot be analysed")
    tables, files, readers, doubts = set[tuple[str, ...]](), set[str](), set[int](), []
    for table in tables_in(query):
        paths = file_paths(table)
        if paths:
            files |= set(paths)
            readers.add(id(table.this))
        elif isinstance(table.this, exp.Identifier) and table.db != MODEL_SCHEMA:
            tables.add(
                tuple(part.name if part.args.get("quoted") else _folded(part.name, dialect) for part in table.parts)
            )
    unknown = set()
    for node in query.walk():
        if id(node) in readers:
            continue
        if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc | exp.ParameterizedAgg):
            unknown.add(node.name.lower())
        elif isinstance(node, exp.Func | exp.TableSample) and IMPURE_CLASS.match(type(node).__name__):
            doubts.append(f"calls {_spelled(node, dialect)}")
        elif isinstance(node, exp.Parameter | exp.SessionParameter | exp.Placeholder):
            doubts.append("reads a variable")
        elif isinstance(node, exp.In) and node.args.get("field") and dialect == "clickhouse":
            doubts.append("reads a table through IN")
    # By the name that was written, unless that was only in a comment.
    if clocks := called_names(sql) & {"now", "today"}:
        clocks &= clocks if doubts else called_names(query.sql(dialect, comments=False))
    doubts = [f"calls {name}()" for name in sorted(clocks)] + doubts
    doubts += [
        f"uses {word[0].lower()}"
        for word in IMPURE_WORD.finditer(query.sql(dialect, comments=False) if IMPURE_WORD.search(sql) else "")
    ]
    return Analysis(
        tables=tuple(sorted(tables)),
        files=tuple(sorted(path for path in files if "://" not in path)),
        unknown_functions=tuple(sorted(unknown)),
        doubt="reads a remote file" if any("://" in path for path in files) else next(iter(doubts), ""),
        uses_task=STAMP in sql and not _only_stamps(query),
    )


def _folded(name: str, dialect: str) -> str:
    return name.lower() if dialect == "postgres" else name


def _spelled(node: exp.Expr, dialect: str) -> str:
    return "a sample" if isinstance(node, exp.TableSample) else f"{node.sql(dialect).partition('(')[0].lower()}()"


def _only_stamps(query: exp.Expr) -> bool:
    """Tell whether the task's name only fills columns, on which no row and no other value depends."""
    stamps = [one for one in query.find_all(exp.Literal, exp.Identifier) if STAMP in one.name]
    names: set[str] = set()
    while stamps:
        node: exp.Expr = stamps.pop()
        while isinstance(node.parent, exp.Cast | exp.Paren | exp.Alias) and node.arg_key == "this":
            node = node.parent
        if not (isinstance(node.parent, exp.Select) and node.arg_key == "expressions"):
            return False
        if (name := node.alias_or_name.lower()) not in names:
            names.add(name)
            stamps += [one for one in query.find_all(exp.Column) if one.name.lower() == name]
    # These compare columns without naming them.
    joins = (
        one
        for one in query.find_all(exp.Join)
        if one.method or names & {key.name.lower() for key in one.args.get("using") or ()}
    )
    renames = (one for one in query.find_all(exp.TableAlias) if one.columns)
    return not (any(joins) or any(renames) or query.find(exp.Except, exp.Intersect))
