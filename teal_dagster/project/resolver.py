"""The one place that knows under which names a project's things are stored."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from teal_dagster.project.connections import Connection
from teal_dagster.project.model import Model

BOOKKEEPING_SCHEMA = "_teal"


def in_env(schema: str, env: str) -> str:
    """Name an environment's counterpart of a schema. Production is the environment ""."""
    return f"{schema}__{env}" if env else schema


def bookkeeping_table(name: str, env: str) -> Relation:
    return Relation(in_env(BOOKKEEPING_SCHEMA, env), name, env)


def side_table_name(purpose: str, *models: str) -> str:
    names = " ".join(models).lower()
    readable = re.sub(r"[^a-z0-9]", "_", names)[:40]
    return f"{purpose}_{readable}_{hashlib.sha256(names.encode()).hexdigest()[:10]}"


def tombstone_index_stem(table: str) -> str:
    return f"deleted_{hashlib.sha256(table.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Relation:
    """A table or view, by the names under which it is stored. A temporary one has no schema."""

    schema: str | None
    name: str
    #: The environment that holds its record.
    env: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Resolver:
    connections: Mapping[str, Connection]
    env: str = ""
    #: The models that an environment reads from production.
    borrowed: Collection[str] = ()

    def env_of(self, model: Model) -> str:
        return "" if model.name in self.borrowed or not model.is_built else self.env

    def parts(self, model: Model) -> tuple[str, str]:
        """Return the schema and the name, as they would be written without quotes."""
        return in_env(model.stage, self.env_of(model)), model.table

    def relation(self, model: Model) -> Relation:
        schema, name = map(self.connections[model.connection].backend.stored_name, self.parts(model))
        return Relation(schema, name, self.env_of(model))

    def copy_name(self, producer: Model) -> str:
        """Name the temporary table that a consumer reads in place of the producer."""
        return f"tmp_{'' if producer.is_built else 'source_'}{producer.stage}_{producer.table}"

    def batches_table(self, producer: Model) -> Relation:
        """Holds a producer's new rows until every consumer has them."""
        return self._side_table("batches", producer)

    def tombstone_tables(self, feed: Model) -> tuple[Relation, Relation]:
        """One of these holds the keys that a change feed has deleted. A full refresh moves to the other."""
        return self._side_table("deleted", feed), self._side_table("deleted2", feed)

    def result_table(self, script: Model) -> Relation:
        """Holds the result of a framed script's last statement."""
        return self._side_table("result", script)

    def copy_table(self, view: Model, producer: Model) -> Relation:
        """Holds the rows from another database, or the frame, that a view reads."""
        return self._side_table("copy", view, producer)

    def tests_record(self, project: str) -> Relation:
        """Names the record of a project's passed tests. No table has this name."""
        return bookkeeping_table(f"tests of {project}", self.env)

    def _side_table(self, purpose: str, *models: Model) -> Relation:
        return bookkeeping_table(side_table_name(purpose, *(model.name for model in models)), self.env_of(models[0]))
