"""Reads the tables of a plain query without parsing it, which is many times faster."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_PLAIN = re.compile(r"(?:\s|--.*\n)*+(?:select|with)\b(?:[^$\\\"`#;/]|/(?!\*))*+;?\s*")
_WORDS = re.compile(r"--.*|'[^']*'|[\w.]+|[(),\n]")
_CLAUSES = ("select", "from", "with", "values", "where", "group", "having", "order", "window", "qualify", "limit")
_ROW_MAKERS = ("range", "generate_series", "unnest")
_QUALIFIED = re.compile(r"\w+(?:\.\w+)+")


@dataclass
class _Level:
    """A pair of parentheses."""

    in_from: bool = False
    #: The CTE whose query they hold.
    defines: str = ""
    has_select: bool = False
    ctes: set[str] = field(default_factory=set)


def qualified_tables(sql: str) -> dict[str, int] | None:
    """Return each `schema.table` in lower case, with its line. In doubt, or if the query reads more, return None."""
    if not _PLAIN.fullmatch(sql := sql.lower()):
        return None
    tables: dict[str, int] = {}
    levels, table_is_next, line = [_Level()], False, 1
    previous = ["", ""]
    for word in _WORDS.findall(sql):
        line += word.count("\n")
        if word.startswith(("--", "\n")):
            continue
        level = levels[-1]
        if table_is_next and _QUALIFIED.fullmatch(word):
            tables.setdefault(word, line)
        elif (
            table_is_next and word not in ("(", *_CLAUSES, *_ROW_MAKERS) and not any(word in one.ctes for one in levels)
        ):
            return None
        if word == "(":
            levels.append(_Level(table_is_next, previous[0] if previous[1] == "as" else ""))
        elif word == ")" and len(levels) > 1:
            # Only now, since inside the CTE its name is still the table's.
            levels.pop()
            levels[-1].ctes.add(level.defines)
        elif word == "from" and (previous[1] == "distinct" or not level.has_select):
            return None  # as in extract(year from t.day)
        elif word in _CLAUSES:
            level.in_from = word == "from"
            level.has_select |= word == "select"
        if word != "(":
            table_is_next = word in ("from", "join") or (word == "," and level.in_from)
        previous = [previous[1], word]
    return tables
