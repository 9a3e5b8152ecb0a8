"""The one place that knows under which names a project's things are stored."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from teal_dagster.project.connections import Connection
from teal_dagster.project.model import Model

BOOKKEEPING_SCHEMA = "_teal"


@dataclass(frozen=True)
class Relation:
    """A table or view, by the names under which it is stored. A temporary one has no schema."""

    schema: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Resolver:
    connections: Mapping[str, Connection]

    def parts(self, model: Model) -> tuple[str, str]:
        """Return the schema and the name, as they would be written without quotes."""
        return model.stage, model.table

    def relation(self, model: Model) -> Relation:
        return Relation(*map(self.connections[model.connection].backend.stored_name, self.parts(model)))

    def copy_name(self, producer: Model) -> str:
        """Name the temporary table that a consumer reads in place of the producer."""
        return f"tmp_{producer.stage}_{producer.table}"

    def batches_table(self, producer: Model) -> Relation:
        """Holds a producer's new rows until every consumer has them."""
        return self._side_table("batches", producer)

    def result_table(self, script: Model) -> Relation:
        """Holds the result of a framed script's last statement."""
        return self._side_table("result", script)

    def copy_table(self, view: Model, producer: Model) -> Relation:
        """Holds the rows from another database, or the frame, that a view reads."""
        return self._side_table("copy", view, producer)

    def tests_record(self, project: str) -> Relation:
        """Names the record of a project's passed tests. No table has this name."""
        return Relation(BOOKKEEPING_SCHEMA, f"tests of {project}")

    def _side_table(self, purpose: str, *models: Model) -> Relation:
        names = " ".join(".".join(self.parts(model)) for model in models).lower()
        readable = re.sub(r"[^a-z0-9]", "_", names)[:40]
        return Relation(BOOKKEEPING_SCHEMA, f"{purpose}_{readable}_{hashlib.sha256(names.encode()).hexdigest()[:10]}")
