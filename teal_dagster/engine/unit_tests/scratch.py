"""Where a unit test's tables live, and how they go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.backends.session import Session, temporary_name
from teal_dagster.backends.statements import init_statements
from teal_dagster.backends.types import Column
from teal_dagster.engine.run import Run
from teal_dagster.errors import DatabaseError
from teal_dagster.project.resolver import Relation


class Scratch:
    """A schema that lasts for one test."""

    def __init__(self, session: Session, schema: str) -> None:
        self.session, self.schema = session, schema
        self._count = 0

    def name(self) -> Relation:
        self._count += 1
        return Relation(self.schema, f"_teal_table_{self._count}")

    def create(self, columns: Sequence[Column]) -> Relation:
        session, table = self.session, self.name()
        if session.draft_class and issubclass(session.draft_class, AsideDraft):
            session.draft_class(session, table).create_empty(columns)
        else:
            definitions = ", ".join(f"{session.quote(column.name)} {column.type.name}" for column in columns)
            session.execute(f"CREATE TABLE {session.sql(table)} ({definitions})")
        return table


@contextmanager
def scratch_on(session: Session) -> Iterator[Scratch]:
    schema = temporary_name()
    with ExitStack() as stack:
        if session.backend.transactional_ddl:
            session.begin()
            stack.callback(session.rollback)
            session.execute(f"CREATE SCHEMA {schema}")
        else:
            session.create_schema(schema)
            word = "DATABASE {}" if session.backend.config.stages_are_databases else "SCHEMA {} CASCADE"
            stack.callback(session.execute, f"DROP {word.format(schema)}")
        yield Scratch(session, schema)


class Databases:
    """Lends sessions. In place of a DuckDB file, it has a database in memory that can open no file."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._stack = ExitStack()
        self._memories: dict[str, Session] = {}
        self._zones: dict[str, str] = {}
        self._functions: dict[str, set[str]] = {}

    def is_in_memory(self, connection: str) -> bool:
        return self.run.project.connections[connection].backend.dialect == "duckdb"

    @contextmanager
    def session(self, connection: str, zone: str) -> Iterator[Session]:
        if self.is_in_memory(connection):
            memory = self._memories.get(connection) or self._open_memory(connection)
            if self._zones.get(connection) != zone:
                memory.use_time_zone(zone)
                self._zones[connection] = zone
            yield memory
            return
        with self.run.session(connection, lambda _: None) as session:
            session.use_time_zone(zone)
            if connection not in self._functions:
                self._functions[connection] = {name for name, ours in session.inspector.functions().items() if not ours}
            yield session

    def own_functions(self, connection: str) -> set[str]:
        """Name the functions that users have stored there, any of which might read a table."""
        return self._functions.get(connection, set())

    def _open_memory(self, connection: str) -> Session:
        from teal_dagster.backends.duckdb.python import in_memory

        backend = self.run.backend(connection)
        memory = self._memories[connection] = self._stack.enter_context(in_memory())
        settings = [f"SET {memory.quote(k)} = {memory.literal(v)}" for k, v in backend.config.parameters().items()]
        for statement in (
            *(f"LOAD {memory.literal(name)}" for name in backend.config.extensions),
            "SET enable_external_access = false",
            *settings,
            *(one.text for one in init_statements(backend)),
        ):
            # Macros and settings are wanted. What reaches for a file fails, and the test goes without it.
            with suppress(DatabaseError):
                memory.execute(statement)
        # For a few rows, handing work between threads costs more than the work.
        with suppress(DatabaseError):
            memory.execute("SET threads = 1")
        return memory

    def close(self) -> None:
        self._stack.close()
