"""ClickHouse's comments."""

from __future__ import annotations

from collections.abc import Mapping

from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.backends.clickhouse.layout import split_comment
from teal_dagster.backends.comments import WHOLE, Comments


class ClickHouseComments(Comments):
    session: ClickHouseBaseSession

    def read(self) -> dict[str, str]:
        literal = self.session.literal
        naming = f"database = {literal(self.relation.schema or '')} AND table = {literal(self.relation.name)}"
        columns = self.session.rows(f"SELECT name, comment FROM system.columns WHERE {naming}")
        return {WHOLE: split_comment(self.session, self.relation)[0], **dict(columns)}

    def write(self, comments: Mapping[str, str]) -> None:
        session = self.session
        changes = [
            f"COMMENT COLUMN {session.quote(name)} {session.literal(text)}" for name, text in comments.items() if name
        ]
        if WHOLE in comments:
            lines = filter(None, [comments[WHOLE], split_comment(session, self.relation)[1]])
            changes.append("MODIFY COMMENT " + session.literal("\n".join(lines)))
        session.define(f"ALTER TABLE {self.sql} {', '.join(changes)}")
