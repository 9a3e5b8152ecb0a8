"""A change to one relation that readers see whole or not at all."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from teal_dagster.backends.session import RelationKind, Session, temporary_name
from teal_dagster.backends.types import Column
from teal_dagster.errors import Place
from teal_dagster.project.model import Index
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.project.resolver import Relation

if TYPE_CHECKING:
    from teal_dagster.backends.frames import Frame

#: Gives the current SQL of a view that the project owns, "" if it has none just now, and None for any other view.
ProjectViews = Callable[[Relation], str | None]
#: In place of that SQL: the view's model was deleted, so the view is kept only for as long as it still works.
ABANDONED = "-- abandoned"
#: Gives the SQL of a profile's column or expression, from the table's columns, the profile's key and its place.
FieldSql = Callable[[str, Sequence[Column], str, Place], str]


class Draft:
    """Changes the relation in place, inside a transaction. That suits databases with transactional DDL."""

    def __init__(self, session: Session, target: Relation, project_views: ProjectViews = lambda _: None) -> None:
        self.session = session
        self.target = target
        self.project_views = project_views
        self.stored: RelationKind | None = session.kind(target)
        #: Where the rows can be read and written until they are published.
        self.relation = target
        #: The columns whose comments we wrote, and will write again if they are lost.
        self.own_comments: Collection[str] = ()

    @property
    def sql(self) -> str:
        return self.session.sql(self.relation)

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Publish what the block does when it ends, or none of it if it raises."""
        with self.session.transaction():
            yield

    def afterwards(self, work: Callable[[], object]) -> None:
        """Do something together with publishing, or else right after it."""
        work()

    def proof(self) -> str | None:
        """Where publishing is a swap, return what later tells whether it happened. None within a transaction."""
        return None

    def was_published(self, proof: str) -> bool:
        return False

    def drop(self) -> None:
        if self.stored:
            self.session.execute(f"DROP {self.stored.upper()} {self.sql}")

    def move(self, to: Relation, indexes: Mapping[str, str]) -> None:
        """Give it another schema and name, and its indexes their new names. A view may be dropped instead.

        Without transactional DDL, a second call must finish what a killed one began.
        """
        if self.stored == "table":
            self.move_table(to, indexes)
        else:
            self.drop()

    def move_table(self, to: Relation, indexes: Mapping[str, str]) -> None:
        """Standard SQL cannot rename, so this copies."""
        found, copy = self.session.indexes(self.target), open_draft(self.session, to)
        with copy.publishing():
            self.copy_into(copy)
            self.drop()
            for index in found:
                copy.create_index(replace(index, name=indexes.get(index.name, index.name)))

    def copy_into(self, other: Draft) -> None:
        other.clone(self.target)

    def truncate(self) -> None:
        self.session.execute(f"TRUNCATE TABLE {self.sql}")

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        """Hold just the query's rows and columns, with none of `own_indexes`. Return the row count."""
        if self.stored == "view":
            self.drop()
        return self.session.execute(f"CREATE OR REPLACE TABLE {self.sql} AS {query}")

    def load_table(self, frame: Frame, columns: Sequence[Column], own_indexes: Collection[str]) -> int:
        """Like `replace_table`, for rows from elsewhere. Override it to write them once, without a temporary table.

        `columns` are the table's, one for each of the frame's and in its order. They have the types that the session's
        `load` would give, and may have other names.
        """
        return self.replace_table(self._loaded(frame, columns), own_indexes)

    def _loaded(self, frame: Frame, columns: Sequence[Column]) -> str:
        """Store the frame in a temporary table, and return a query that gives its columns these names."""
        session = self.session
        table = session.load(temporary_name(), frame)
        pairs = zip(session.columns(table), columns, strict=True)
        terms = ", ".join(f"q.{session.quote(old.name)} AS {session.quote(new.name)}" for old, new in pairs)
        return f"SELECT {terms} FROM {session.sql(table)} AS q"

    def replace_view(self, query: str) -> None:
        if self.stored == "table":
            self.drop()
        self.session.execute(f"CREATE OR REPLACE VIEW {self.sql} AS {query}")

    def replace_unbound_view(self, query: str) -> None:
        """Like `replace_view`, but the tables that it reads stay free to change."""
        self.replace_view(query)

    def clone(self, source: Relation) -> None:
        """Hold the rows of another relation, as cheaply as the database can."""
        self.replace_table(f"SELECT * FROM {self.session.sql(source)}", ())

    def lay_out(self, profile: ModelProfile, field_sql: FieldSql) -> None:
        """Follow `engine` and `order_by`, on a database that `has_layouts`. Called before a model's table changes."""

    def expect_increment(self) -> None:
        """Called before an incremental's table is replaced, since others may count on it only to gain rows."""

    def lock_view(self) -> None:
        """Called before the tables below a view are refilled. Readers lock the view first, and so must we."""

    def expect_retyping(self) -> None:
        """Called before any table is read, when `alter` may follow with a retyped column."""

    def alter(self, added: Sequence[Column], retyped: Sequence[Column], dropped_indexes: Collection[str]) -> None:
        """Change a table's shape and keep its rows. A retyped column is all NULL or gets a wider type."""
        session = self.session
        for name in dropped_indexes:
            session.execute(f"DROP INDEX {session.sql(Relation(self.relation.schema, name))}")
        for column in retyped:
            name, new = session.quote(column.name), column.type.name
            session.execute(f"ALTER TABLE {self.sql} ALTER COLUMN {name} TYPE {new} USING {self.converted(column)}")
        for column in added:
            session.execute(f"ALTER TABLE {self.sql} ADD COLUMN {session.quote(column.name)} {column.type.name}")

    def converted(self, column: Column) -> str:
        return f"CAST({self.session.quote(column.name)} AS {column.type.name})"

    def create_index(self, index: Index) -> None:
        """Create an index whose fields are SQL already."""
        kind = "UNIQUE INDEX" if index.unique else "INDEX"
        self.session.execute(
            f"CREATE {kind} {self.session.quote(index.name)} ON {self.sql} ({', '.join(index.fields)})"
        )

    def append(self, columns: Sequence[Column], query: str) -> int:
        return self.session.execute(f"INSERT INTO {self.sql} ({self.session.names(columns)}) {query}")

    def delete(self, condition: str) -> int:
        self.session.allow_updates(self.relation)
        return self.session.execute(f"DELETE FROM {self.sql} WHERE {condition}")

    def update(self, assignment: str, condition: str) -> int:
        """The condition calls the table `t`."""
        self.session.allow_updates(self.relation)
        return self.session.execute(f"UPDATE {self.sql} AS t SET {assignment} WHERE {condition}")

    def prepare_keys(self, keys: Sequence[Column], own_indexes: Collection[str]) -> None:
        """Make the table able to tell apart all values of the new rows' key. Called before any row changes."""

    def same_key(self, keys: Sequence[Column]) -> str:
        """Test that the table's row `t` has the key of a new row `b`."""
        return " AND ".join(f"b.{name} = t.{name}" for name in (self.session.quote(key.name) for key in keys))

    def unmatched(self, keys: Sequence[Column], query: str, matching: str) -> str:
        """Select the query's rows `b` for which the table has no `matching` row `t` with their key."""
        match = f"SELECT 1 FROM {self.sql} AS t WHERE {self.same_key(keys)} AND {matching}"
        return f"SELECT b.* FROM ({query}\n) AS b WHERE NOT EXISTS ({match})"

    def delete_keys(self, keys: Sequence[Column], query: str) -> int:
        """Delete the rows that have one of the query's keys, and return their count."""
        self.session.allow_updates(self.relation)
        match = f"SELECT 1 FROM ({query}\n) AS b WHERE {self.same_key(keys)}"
        return self.session.execute(f"DELETE FROM {self.sql} AS t WHERE EXISTS ({match})")

    def update_unmatched(
        self, assignment: str, condition: str, keys: Sequence[Column], query: str, matching: str
    ) -> int:
        """Update the rows `t` that meet the condition, unless the query has a `matching` row `b` with their key."""
        match = f"SELECT 1 FROM ({query}\n) AS b WHERE {self.same_key(keys)} AND {matching}"
        return self.update(assignment, f"{condition} AND NOT EXISTS ({match})")

    def merge(self, columns: Sequence[Column], keys: Sequence[Column], query: str) -> None:
        """Replace rows by key and add the others. The keys have a unique index, and the query's are unique too."""
        session = self.session
        others = [session.quote(column.name) for column in columns if column not in keys]
        action = f"UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in others)}" if others else "NOTHING"
        session.allow_updates(self.relation)
        self.append(columns, f"{query} ON CONFLICT ({session.names(keys)}) DO {action}")


def open_draft(session: Session, target: Relation, project_views: ProjectViews = lambda _: None) -> Draft:
    draft_class: type[Draft] = session.draft_class or Draft
    return draft_class(session, target, project_views)
