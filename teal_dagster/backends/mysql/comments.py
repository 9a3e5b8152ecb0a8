"""MySQL's comments, which only tables and their columns have."""

from __future__ import annotations

import re
from collections.abc import Mapping

from teal_dagster.backends.comments import WHOLE, Comments

_TABLE_LENGTH, _COLUMN_LENGTH = 2048, 1024
_TEXT = r"'(?:[^'\\]|\\.|'')*'"
_NAME = r"`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\""
_COLUMN = re.compile(rf"^  ({_NAME}) (.*?),?$", re.MULTILINE)
#: A definition up to its comment, or to where that belongs, and the rest.
_AROUND_COMMENT = re.compile(rf"((?:{_TEXT}|{_NAME}|.)*?)(?: COMMENT {_TEXT}|(?= CHECK \()|$)(.*)")


class MySQLComments(Comments):
    def read(self) -> dict[str, str]:
        session, relation = self.session, self.relation
        if session.kind(relation) != "table":
            return {}
        naming = (
            f"table_schema = {session.literal(relation.schema or '')} AND table_name = {session.literal(relation.name)}"
        )
        columns = session.rows(f"SELECT column_name, column_comment FROM information_schema.columns WHERE {naming}")
        own = session.value(f"SELECT table_comment FROM information_schema.tables WHERE {naming}")
        return {WHOLE: own, **dict(columns)}

    def fitted(self, column: str, text: str) -> str:
        # The catalog holds three bytes to a character.
        return re.sub("[\U00010000-\U0010ffff]", "?", text)[: _COLUMN_LENGTH if column else _TABLE_LENGTH].rstrip()

    def write(self, comments: Mapping[str, str]) -> None:
        session = self.session
        changes = [f"COMMENT = {session.literal(comments[WHOLE])}"] if WHOLE in comments else []
        # A column's comment changes only with its whole definition, of which nothing may be lost.
        for quoted, definition in _COLUMN.findall(session.rows(f"SHOW CREATE TABLE {self.sql}")[0][1]):
            name = quoted[1:-1].replace(quoted[0] * 2, quoted[0])
            if name in comments and (parts := _AROUND_COMMENT.fullmatch(definition)):
                changes.append(f"MODIFY {quoted} {parts[1]} COMMENT {session.literal(comments[name])}{parts[2]}")
        session.execute(f"ALTER TABLE {self.sql} {', '.join(changes)}")
