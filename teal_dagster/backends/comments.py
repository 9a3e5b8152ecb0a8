"""The comments on a table or view and on its columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

from teal_dagster.backends.session import Session
from teal_dagster.project.resolver import Relation

#: In place of a column's name: the table or view itself.
WHOLE = ""


class Comments(ABC):
    def __init__(self, session: Session, relation: Relation) -> None:
        self.session, self.relation, self.sql = session, relation, session.sql(relation)

    @abstractmethod
    def read(self) -> dict[str, str]:
        """Return the comment, or "", of everything that can have one."""

    def fitted(self, column: str, text: str) -> str:
        """Return as much of a text as the database would store."""
        return text

    def write(self, comments: Mapping[str, str]) -> None:
        """Set these comments. An empty one is removed."""
        for column, text in comments.items():
            what = f"COLUMN {self.sql}.{self.session.quote(column)}" if column else f"{self.kind()} {self.sql}"
            self.session.execute(f"COMMENT ON {what} IS {self.session.literal(text) if text else 'NULL'}")

    def kind(self) -> str:
        return (self.session.kind(self.relation) or "").upper()
