"""A DuckDB session."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import duckdb

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.duckdb import types
from teal_dagster.backends.duckdb.comments import DuckDBComments
from teal_dagster.backends.duckdb.file import FORMAT_SETTING
from teal_dagster.backends.duckdb.inspector import DuckDBInspector
from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.backends.session import RelationKind, Session, database_error, subquery
from teal_dagster.backends.statements import Statement, split
from teal_dagster.backends.types import Column, SqlType
from teal_dagster.errors import DatabaseError
from teal_dagster.project.model import Index
from teal_dagster.project.resolver import Relation

if TYPE_CHECKING:
    import pyarrow as pa

    from teal_dagster.backends.frames import Frame

_STREAM = Relation(None, "_teal_stream")
_LASTING = re.compile("S3_|HTTP|AZURE_|PG_|MYSQL_|SQLITE_|GLOBAL")
_UNTYPED = '"NULL"'
_BEFORE_COLUMNS = re.compile(r'(?:"[^"]*"|[^"(])+')
# DuckDB sizes a batch only by its rows, so it gives this many where they may be wide.
_FETCH_ROWS = 1024


class DuckDBDraft(Draft):
    session: DuckDBSession

    def replace_table(self, query: str, own_indexes: Collection[str]) -> int:
        rows = super().replace_table(query, own_indexes)
        untyped = [column for column in self.session.columns(self.relation) if _UNTYPED in column.type.name]
        super().alter([], [_typed(column) for column in untyped], [])
        return rows

    def load_table(self, frame: Frame, columns: Sequence[Column], own_indexes: Collection[str]) -> int:
        with self.session.selecting(frame) as query:
            return self.replace_table(f"SELECT * FROM ({query}) AS q({self.session.names(columns)})", own_indexes)

    def alter(self, added: Sequence[Column], retyped: Sequence[Column], dropped_indexes: Collection[str]) -> None:
        session = self.session
        indexes = session.index_rows(self.relation) if retyped or dropped_indexes else []
        if indexes:
            # An index blocks retyping, and one dropped inside the transaction still blocks and still enforces.
            casts = ", ".join(f"{self.converted(column)} AS {session.quote(column.name)}" for column in retyped)
            self.replace_table(f"SELECT * {f'REPLACE ({casts})' if casts else ''} FROM {self.sql}", ())
        super().alter([_typed(column) for column in added], [] if indexes else retyped, [])
        for name, _, _, definition in indexes:
            if name not in dropped_indexes:
                session.execute(definition)

    def copy_into(self, other: Draft) -> None:
        """From the table's own definition, which has its constraints, defaults and collations."""
        definition = self.session.table_definition(self.target)
        self.session.execute(f"CREATE TABLE {other.sql}{_BEFORE_COLUMNS.sub('', definition, count=1)}")
        self.session.execute(f"INSERT INTO {other.sql} SELECT * FROM {self.sql}")

    def merge(self, columns: Sequence[Column], keys: Sequence[Column], query: str) -> None:
        quote = self.session.quote
        matching = " AND ".join(f"t.{quote(key.name)} = b.{quote(key.name)}" for key in keys)
        changes = ", ".join(f"{quote(one.name)} = b.{quote(one.name)}" for one in columns if one not in keys)
        self.session.execute(
            f"MERGE INTO {self.sql} AS t USING ({query}) AS b ON {matching} "
            f"WHEN MATCHED THEN {f'UPDATE SET {changes}' if changes else 'DO NOTHING'} "
            "WHEN NOT MATCHED THEN INSERT BY NAME"
        )


def _typed(column: Column) -> Column:
    """Store an untyped NULL as Teal's DuckDB does, as an integer: it cannot open a file that holds anything else."""
    return replace(column, type=replace(column.type, name=column.type.name.replace(_UNTYPED, "INTEGER")))


class DuckDBSession(Session):
    draft_class = DuckDBDraft
    comments_class = DuckDBComments
    inspector_class = DuckDBInspector
    backend: EmbeddedBackend

    def __init__(self, backend: EmbeddedBackend, cursor: duckdb.DuckDBPyConnection) -> None:
        super().__init__(backend)
        self.cursor = cursor

    def set_up(self) -> None:
        """Apply the connection's config: all of it to the file once, then what lasts only as long as a session."""
        config, file = self.backend.config, self.backend.file
        parameters = {name: value for name, value in config.parameters().items() if name != FORMAT_SETTING}
        scripts = [f"SET {self.quote(name)} = {self.literal(value)}" for name, value in parameters.items()]
        statements = [statement for script in (*scripts, *config.init_sql) for statement in split(script, "duckdb")]
        with file.locks[""]:
            if self.backend not in file.set_up_for:
                self._load_extensions()
                for statement in statements:
                    self.execute(statement.text)
                file.set_up_for.add(self.backend)
                return
        for statement in filter(_is_for_session, statements):
            # It worked once, so a refusal means a setting of the whole file that is now fixed.
            with suppress(DatabaseError):
                self.execute(statement.text)

    def _load_extensions(self) -> None:
        for name in map(self.literal, self.backend.config.extensions):
            try:
                self.execute(f"LOAD {name}")
            except DatabaseError:
                self.execute(f"INSTALL {name}")
                self.execute(f"LOAD {name}")

    @contextmanager
    def running(self, statement: str) -> Iterator[None]:
        self.backend.raise_if_cancelled()
        try:
            yield
        except (duckdb.Error, OSError) as error:
            self.backend.raise_if_cancelled()
            raise database_error(str(error), statement) from None
        except RuntimeError as error:
            # On the main thread the driver wraps what a signal handler raises.
            self.interrupt()
            raise error.__cause__ or error from None

    def execute(self, statement: str) -> int:
        with self.running(statement):
            result = self.cursor.execute(statement)
            counted = [column[0] for column in result.description or ()] == ["Count"]
            return next((count for (count,) in result.fetchall() if isinstance(count, int)), 0) if counted else 0

    def perform(self, statement: str) -> int:
        with self.running(statement):
            if self.cursor.extract_statements(statement)[-1].type == duckdb.StatementType.SELECT:
                # It runs only as far as it is read, and it is there for its effects, such as error().
                deque(cast(Any, self.cursor.sql(statement).to_arrow_reader(_FETCH_ROWS)), maxlen=0)
                return 0
        return self.execute(statement)

    @contextmanager
    def scripting(self, statements: Sequence[Statement]) -> Iterator[None]:
        # A plain SET changes many settings for the whole file. Those that reach remote data are meant to last.
        plain = [
            one.words for one in statements if one.words[0] in ("SET", "RESET", "PRAGMA") and "GLOBAL" not in one.words
        ]
        names = ", ".join(self.literal(word) for words in plain for word in words[1:2] if not _LASTING.match(word))
        settings = f"SELECT name, value FROM duckdb_settings() WHERE scope = 'GLOBAL' AND upper(name) IN ({names})"
        before = dict(self.rows(settings)) if names else {}
        home = self.value("SELECT current_database()")
        try:
            yield
        finally:
            # From another cursor, since an error has aborted this one's transaction.
            with self.cursor.cursor() as other, suppress(duckdb.Error):
                for name, value in other.execute(settings).fetchall() if before else ():
                    if value != before.get(name, value):
                        other.execute(f"SET {self.quote(name)} = {self.literal(before[name] or '')}")
        if self.value("SELECT current_database()") != home:
            self.execute(f"USE {self.quote(home)}")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.running(query):
            return self.cursor.execute(query).fetchall()

    def search_files_in(self, folder: Path) -> None:
        self.execute(f"SET file_search_path = {self.literal(str(folder))}")

    def undo(self) -> None:
        with suppress(duckdb.Error):
            self.cursor.rollback()

    def interrupt(self) -> None:
        with suppress(duckdb.ConnectionException):
            self.cursor.interrupt()

    @contextmanager
    def turn(self, relation: Relation) -> Iterator[None]:
        # The file's lock keeps other processes out.
        with self.backend.file.locks[str(relation).lower()]:
            yield

    def create_schema(self, name: str) -> None:
        with self.turn(Relation(name, "")):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(name)}")

    def kind(self, relation: Relation) -> RelationKind | None:
        # This looks one name up, where the query below lists every table. But its error could end a transaction.
        if relation.schema and '"' not in str(relation) and not self.in_transaction:
            try:
                self.rows(f"SELECT 1 FROM pragma_storage_info({self.literal(self.sql(relation))}) LIMIT 0")
                return "table"
            except DatabaseError as error:
                if str(error).startswith(f"Catalog Error: Table with name {relation.name} does not exist"):
                    return None
        found = self.rows(
            f"SELECT 'table' FROM duckdb_tables() WHERE {self._naming(relation, 'table_name')} "
            f"UNION ALL SELECT 'view' FROM duckdb_views() WHERE {self._naming(relation, 'view_name')}"
        )
        return found[0][0] if found else None

    def _naming(self, relation: Relation, name_column: str) -> str:
        return (
            f"lower({name_column}) = lower({self.literal(relation.name)}) AND database_name = current_database() "
            f"AND lower(schema_name) = lower({self.literal(relation.schema or '')})"
        )

    def describe(self, query: str) -> list[Column]:
        statement = f"SELECT * FROM {subquery(query)} LIMIT 0"
        with self.running(statement):
            description = self.cursor.execute(statement).description
        return [Column(name, types.shared_type(native)) for name, native, *_ in description]

    def columns(self, relation: Relation) -> list[Column]:
        with self.running(statement := f"SELECT * FROM {self.sql(relation)}"):
            bound = self.cursor.sql(statement)
            return [
                Column(name, types.shared_type(native)) for name, native in zip(bound.columns, bound.types, strict=True)
            ]

    def type_of(self, name: str) -> SqlType:
        with self.running(name), self.cursor.cursor() as outside_transaction:
            return types.shared_type(outside_transaction.sqltype(name))

    def table_definition(self, relation: Relation) -> str:
        return str(self.value(f"SELECT sql FROM duckdb_tables() WHERE {self._naming(relation, 'table_name')}"))

    def index_rows(self, relation: Relation) -> list[tuple[Any, ...]]:
        return self.rows(
            "SELECT index_name, is_unique, CAST(expressions AS VARCHAR[]), sql FROM duckdb_indexes() "
            f"WHERE {self._naming(relation, 'table_name')}"
        )

    def indexes(self, relation: Relation) -> list[Index]:
        return [Index(name, unique, tuple(fields)) for name, unique, fields, _ in self.index_rows(relation)]

    def epoch_seconds(self, expression: str, kind: SqlType) -> str:
        return f"epoch_us({expression}) / 1000000"

    def exact_text(self, expression: str) -> str:
        return f"encode({self.as_text(expression)})"

    def type_name(self, wanted: SqlType) -> str | None:
        return types.type_name(wanted)

    @contextmanager
    def export(
        self, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
    ) -> Iterator[Frame]:
        from teal_dagster.backends.batches import BATCH_BYTES, BATCH_ROWS
        from teal_dagster.backends.duckdb.transfer import is_infinite, leaving, row_bytes
        from teal_dagster.backends.frames import WITH_INFINITY, Frame

        finite, fetch_rows = [], _FETCH_ROWS
        # A table is quick to scan twice. A column less saves the target a tenth of its work, as do larger fetches.
        if self.kind(relation) == "table":
            moments = [one for one in columns if one.type.family in WITH_INFINITY]
            facts = [f"max({row_bytes(columns)})", *(f"bool_or({is_infinite(one)})" for one in moments)]
            ((widest, *found),) = self.rows(f"SELECT {', '.join(facts)} FROM {self.sql(relation)} WHERE {condition}")
            finite = [one.name for one, infinite in zip(moments, found, strict=True) if not infinite]
            if widest:
                fetch_rows = max(_FETCH_ROWS, min(BATCH_ROWS, BATCH_BYTES // widest))
        declared, select_list = leaving(columns, finite, to_duckdb=dialect == "duckdb")
        query = f"SELECT {select_list} FROM {self.sql(relation)} WHERE {condition}"
        with self.stream(query, fetch_rows) as (schema, batches):
            yield Frame(declared, "duckdb", schema, batches)

    @contextmanager
    def stream(self, query: str, fetch_rows: int = _FETCH_ROWS) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        from teal_dagster.backends.batches import resized

        with self.running(query):
            reader: Any = self.cursor.sql(query).to_arrow_reader(fetch_rows)

        def batches() -> Iterator[pa.RecordBatch]:
            with self.running(query):
                yield from resized(reader)

        with reader:
            yield reader.schema, batches()

    def load(self, name: str, frame: Frame) -> Relation:
        with self.selecting(frame) as query:
            return self.stage(query, name)[0]

    @contextmanager
    def selecting(self, frame: Frame) -> Iterator[str]:
        """Give a query for a frame's rows, which can run once."""
        from teal_dagster.backends.duckdb.transfer import arriving

        select_list = arriving(frame)
        with frame.reading() as reader, self.scanning(reader) as source:
            yield f"SELECT {select_list} FROM {self.sql(source)}"

    @contextmanager
    def scanning(self, reader: Any) -> Iterator[Relation]:
        """Show an Arrow stream as a view that can be read once."""
        with self.running(""):
            # As a bare stream: given the reader itself, DuckDB has pyarrow read ahead without bound.
            self.cursor.register(_STREAM.name, reader.__arrow_c_stream__())
        try:
            yield _STREAM
        finally:
            with suppress(duckdb.Error):
                self.cursor.unregister(_STREAM.name)

    @contextmanager
    def driver_connection(self) -> Iterator[Any]:
        yield self.cursor


def _is_for_session(statement: Statement) -> bool:
    words = set(statement.words[:4])
    temporary = statement.words[0] == "CREATE" and bool(words & {"TEMP", "TEMPORARY"}) and "SECRET" not in words
    return temporary or (statement.words[0] in ("SET", "RESET", "USE", "PRAGMA") and "GLOBAL" not in words)
