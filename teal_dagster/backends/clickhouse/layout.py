"""A model's engine and sort key, as a table's definition."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.backends.clickhouse.engines import Engine
from teal_dagster.backends.draft import FieldSql
from teal_dagster.backends.types import Column
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.project.resolver import Relation

_MARK = "teal layout: "


def split_comment(session: ClickHouseBaseSession, table: Relation) -> tuple[str, str]:
    """Return a table's comment without the mark of its layout, which is the last line, and that mark."""
    comment = session.fact(table, "comment") or ""
    text, _, last = comment.rpartition("\n")
    return (text, last) if last.startswith(_MARK) else (comment, "")


class Layout:
    def __init__(self, session: ClickHouseBaseSession, profile: ModelProfile, field_sql: FieldSql) -> None:
        self.session, self.profile, self.field_sql = session, profile, field_sql
        self.engine = Engine.parse(profile.engine) or Engine()
        #: The table's comment. The server respells a definition, so that cannot be compared with a profile.
        self.mark = ""
        if profile.order_by:
            self.mark = _MARK + json.dumps([self.engine.name, self.engine.columns, profile.order_by])

    def is_of(self, table: Relation) -> bool:
        """A table that someone else laid out stays so for as long as the profile asks for nothing."""
        return self.mark == split_comment(self.session, table)[1]

    def create(self, table: Relation, columns: Sequence[Column]) -> None:
        session, profile, engine = self.session, self.profile, self.engine
        key = ", ".join(
            self.field_sql(one, columns, "order_by", profile.at("order_by", one)) for one in profile.order_by
        )
        named = ", ".join(self.field_sql(one, columns, "engine", profile.at("engine")) for one in engine.columns)
        if engine.has_version:
            columns = [_never_null(one) if session.quote(one.name) == named else one for one in columns]
        arguments = f"({named})" if len(engine.columns) > 1 else named
        statement = f"CREATE TABLE {session.sql(table)} ({session.definitions(columns)}) "
        statement += f"ENGINE = {engine.name}({arguments}) ORDER BY "
        if not key:
            return session.define(f"{statement}tuple()")
        try:
            session.define(f"{statement}({key}) SETTINGS allow_nullable_key = 1 COMMENT {session.literal(self.mark)}")
        except DatabaseError as error:
            keys = "'order_by' and 'engine'" if profile.engine else "'order_by'"
            raise mistake(profile.at("order_by"), f"Cannot create a table with this {keys}: {error}") from None

    def settle(self, table: Relation) -> None:
        """Fold rows now. Left to the server's own time, they would change after they were tested and counted."""
        if self.engine.folds:
            self.session.execute(f"OPTIMIZE TABLE {self.session.sql(table)} FINAL")


def _never_null(column: Column) -> Column:
    return replace(column, type=replace(column.type, name=re.sub(r"^Nullable\((.*)\)$", r"\1", column.type.name)))
