"""Who may read a table or view."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from teal_dagster.backends.session import Session
from teal_dagster.project.resolver import Relation


class Grants(ABC):
    #: Whether a grant stays behind when its table is dropped or renamed.
    go_by_name: ClassVar[bool] = False

    def __init__(self, session: Session, relation: Relation) -> None:
        self.session, self.relation = session, relation

    @abstractmethod
    def prepare(self, role: str) -> None:
        """Fail if there is no such role, and let it into the schema. Called outside a transaction, before a build."""

    @abstractmethod
    def is_granted(self, role: str) -> bool:
        """Tell whether SELECT is granted to this very role, on this very relation."""

    @abstractmethod
    def spell(self, role: str) -> str:
        """Write a role's name as SQL."""

    def grant(self, role: str) -> None:
        self.session.execute(f"GRANT SELECT ON {self.session.sql(self.relation)} TO {self.spell(role)}")

    def revoke(self, role: str) -> None:
        self.session.execute(f"REVOKE SELECT ON {self.session.sql(self.relation)} FROM {self.spell(role)}")
