"""The operations that the engine needs of a database, in standard SQL where there is some."""

from __future__ import annotations

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from teal_dagster.backends.database import Database
from teal_dagster.backends.inspector import Inspector
from teal_dagster.backends.statements import Statement
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.errors import Cancelled, DatabaseError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation

if TYPE_CHECKING:
    from teal_dagster.backends.frames import Frame

RelationKind = Literal["table", "view"]
UTC_NAMES = ("UTC", "Etc/UTC")
_EXCERPT = re.compile(r"\n+LINE (\d+):.*\n *\^+")


def database_error(message: str, statement: str) -> DatabaseError:
    """Take the line from a `LINE n:` excerpt and drop the excerpt, which can cut a secret short, past masking."""
    found = _EXCERPT.search(message)
    return DatabaseError(_EXCERPT.sub("", message).strip(), statement, int(found[1]) if found else 0)


def temporary_name() -> str:
    return f"_teal_{uuid.uuid4().hex[:12]}"


def subquery(query: str, alias: str = "q") -> str:
    """Wrap a query that may end in a comment, keeping its line numbers."""
    return f"({query}\n) AS {alias}"


class Session(ABC):
    """One database session, used by one thread at a time. Its methods raise DatabaseError, never a driver's error."""

    #: A subclass of `Draft`, where the standard SQL will not do.
    draft_class: ClassVar[type[Any] | None] = None
    #: Subclasses of `Comments` and `Grants`, where the database has those.
    comments_class: ClassVar[type[Any] | None] = None
    grants_class: ClassVar[type[Any] | None] = None
    inspector_class: ClassVar[type[Inspector]] = Inspector
    text_type: ClassVar[str] = "TEXT"
    begin_statement: ClassVar[str] = "BEGIN"
    has_full_join: ClassVar[bool] = True

    def __init__(self, backend: Database) -> None:
        self.backend = backend
        self.quote, self.literal = backend.quote, backend.literal
        self.in_transaction = False
        self.inspector = self.inspector_class(self)

    @abstractmethod
    def execute(self, statement: str) -> int:
        """Run one statement and return the number of rows it wrote."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Fetch a small result of text, integers and booleans."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. Called from another thread."""

    @abstractmethod
    def turn(self, relation: Relation) -> AbstractContextManager[None]:
        """Keep every other writer of this model waiting, in all processes, across commits."""

    @abstractmethod
    def create_schema(self, name: str) -> None:
        """Create a schema if it is missing, safely beside other sessions. Called outside a transaction."""

    @abstractmethod
    def kind(self, relation: Relation) -> RelationKind | None:
        """Say what is stored under this name."""

    @abstractmethod
    def describe(self, query: str) -> list[Column]:
        """Return a query's columns without running it."""

    @abstractmethod
    def indexes(self, relation: Relation) -> list[Index]:
        """Return a table's indexes."""

    @abstractmethod
    def type_name(self, wanted: SqlType) -> str | None:
        """Spell the narrowest type that holds all values of `wanted`, if the database has one."""

    @abstractmethod
    def export(
        self, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
    ) -> AbstractContextManager[Frame]:
        """Stream rows for a target of that dialect, exactly and in bounded memory. Called outside a transaction."""

    @abstractmethod
    def load(self, name: str, frame: Frame) -> Relation:
        """Store a frame as a temporary table, or fail and name the column whose values it cannot hold."""

    @abstractmethod
    def driver_connection(self) -> AbstractContextManager[Any]:
        """Lend the driver's own connection to a user's code, for the rest of the session."""

    def perform(self, statement: str) -> int:
        """Like `execute`, for a statement of a user's script: it may be a query, which must run to its end."""
        return self.execute(statement)

    @contextmanager
    def scripting(self, statements: Sequence[Statement]) -> Iterator[None]:
        """Surrounds a user's script, inside its transaction, to undo settings that would outlast the session."""
        yield

    def search_files_in(self, folder: Path) -> None:
        """Have queries look here for a relative path that the working directory does not have."""
        return

    def use_time_zone(self, zone: str) -> None:
        """Read and print moments in this IANA zone, for the rest of the session. Called outside a transaction."""
        self.execute(f"SET TIME ZONE {self.literal(zone)}")

    def sql(self, relation: Relation) -> str:
        return ".".join(self.quote(name) for name in (relation.schema, relation.name) if name)

    def names(self, columns: Iterable[Column]) -> str:
        return ", ".join(self.quote(column.name) for column in columns)

    def column_key(self, name: str) -> str:
        """Return a value that is equal for two names of one column."""
        return name.lower()

    def columns(self, relation: Relation) -> list[Column]:
        return self.describe(f"SELECT * FROM {self.sql(relation)}")

    def type_of(self, name: str) -> SqlType:
        """Return the type of a column that is declared so. An error leaves a transaction usable."""
        return self.describe(f"SELECT {self.cast('NULL', name)} AS c")[0].type

    def column_names(self, query: str) -> list[str]:
        return [column.name for column in self.describe(query)]

    def fields(self, relation: Relation) -> str:
        """List a relation's columns for a template."""
        return ", ".join(self.backend.spell_stored(column.name) for column in self.columns(relation))

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def count(self, relation: Relation) -> int:
        return int(self.value(f"SELECT count(*) FROM {self.sql(relation)}"))

    def has_rows(self, relation: Relation, condition: str = "1 = 1") -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.sql(relation)} WHERE {condition} LIMIT 1"))

    def cast(self, expression: str, type_name: str) -> str:
        return f"CAST({expression} AS {type_name})"

    def as_text(self, expression: str) -> str:
        return self.cast(expression, self.text_type)

    def moment(self, value: datetime, kind: SqlType) -> str:
        """Write a timestamp: the instant for a type with a zone, and else the wall clock."""
        shown = value if kind.family is Family.TIMESTAMPTZ else value.replace(tzinfo=None)
        return self.cast(self.literal(shown.isoformat(" ")), self.type_name(kind) or "")

    def within(self, expression: str, kind: SqlType, start: datetime, end: datetime) -> str:
        """Test that a value lies from `start` up to `end`, which are written as `moment` writes them."""
        return f"{expression} >= {self.moment(start, kind)} AND {expression} < {self.moment(end, kind)}"

    def epoch_seconds(self, expression: str, kind: SqlType) -> str | None:
        """Give the seconds since 1970, on the wall clock for a type without a zone. None if there is no exact way."""
        return None

    def same(self, left: str, right: str, column: Column) -> str:
        """Compare a column in two tables, with NULL equal to NULL."""
        sides = [f"{table}.{self.quote(column.name)}" for table in (left, right)]
        # Some of these have no equality.
        as_text = (column.type.element or column.type).family in (Family.JSON, Family.OTHER)
        return " IS NOT DISTINCT FROM ".join(map(self.as_text, sides) if as_text else sides)

    def key_terms(self, column: Column) -> list[str]:
        """Return what to group by, to tell apart all values of a key's column."""
        return [self.quote(column.name)]

    def exact_text(self, expression: str) -> str:
        """Give a value that is equal only for the same text, whatever the collation of its column."""
        return self.as_text(expression)

    def absent(self, value: str, table: str, column: str) -> str:
        """Test that a value, which is not NULL, is in no row of a table's column."""
        return f"NOT EXISTS (SELECT 1 FROM {table} AS p WHERE p.{column} = {value})"

    def joinable(self, query: str) -> str:
        """Return the query in a form that a join can look rows up in, though it has no index."""
        return query

    def drop_schema_if_empty(self, name: str) -> None:
        if not any(relation.startswith(f"{name.lower()}.") for relation in self.relations()):
            # It may hold what is no table, such as a function.
            with suppress(DatabaseError):
                word = "DATABASE" if self.backend.config.stages_are_databases else "SCHEMA"
                self.execute(f"DROP {word} IF EXISTS {self.quote(name)}")

    def relations(self) -> set[str]:
        """Name all tables and views, as `schema.name` in lower case."""
        query = f"SELECT {self.as_text('table_schema')}, {self.as_text('table_name')} FROM information_schema.tables"
        return {f"{schema}.{name}".lower() for schema, name in self.rows(query)}

    def preview(self, query: str, limit: int, offset: int = 0) -> tuple[list[str], list[tuple[str | None, ...]]]:
        """Return a query's column names and some of its rows, as the database prints them."""
        names = self.column_names(query)
        aliases = [f"c{position}" for position in range(len(names))]
        texts = ", ".join(map(self.as_text, aliases))
        return names, self.rows(f"{self.renamed(query, aliases, texts)} LIMIT {limit} OFFSET {offset}")

    def renamed(self, query: str, aliases: Sequence[str], select_list: str) -> str:
        """Select from a query whose columns are named anew, by position."""
        return f"WITH _teal_rows({', '.join(aliases)}) AS ({query}\n) SELECT {select_list} FROM _teal_rows"

    def stage(self, query: str, name: str | None = None) -> tuple[Relation, int]:
        """Store a query's rows in a temporary table; return it and its row count."""
        table = self.backend.relation(None, name or temporary_name())
        return table, self.execute(f"CREATE TEMPORARY TABLE {self.sql(table)} AS {query}")

    def create_keyed_table(self, relation: Relation, definition: str) -> None:
        """Create a table that has one row for each value of its first column, `model`."""
        self.execute(f"CREATE TABLE {self.sql(relation)} ({definition})")

    def allow_updates(self, relation: Relation) -> None:
        """Give a table what the database asks of it before its rows may be updated or deleted."""
        return

    def latest(self, relation: Relation) -> str:
        """Name such a table for reading."""
        return self.sql(relation)

    def put(self, relation: Relation, key: str, values: str, *, replacing: bool) -> None:
        """Store one row of such a table, atomically."""
        with self.transaction():
            if replacing:
                self.allow_updates(relation)
                self.execute(f"DELETE FROM {self.sql(relation)} WHERE model = {key}")
            self.execute(f"INSERT INTO {self.sql(relation)} VALUES ({key}, {values})")

    def begin(self) -> None:
        self.execute(self.begin_statement)
        self.in_transaction = True

    def commit(self) -> None:
        self.execute("COMMIT")
        self.in_transaction = False

    def rollback(self) -> None:
        self.in_transaction = False
        with suppress(Cancelled):
            self.undo()

    @abstractmethod
    def undo(self) -> None:
        """Send ROLLBACK, also after a cancel."""

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Have the database refuse every change in the block."""
        self.execute("START TRANSACTION READ ONLY")
        try:
            yield
        finally:
            with suppress(DatabaseError):
                self.rollback()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.begin()
        try:
            yield
            self.commit()
        except BaseException:
            # The first error is the one that explains; after a failed commit there is nothing to roll back.
            with suppress(DatabaseError):
                self.rollback()
            raise
