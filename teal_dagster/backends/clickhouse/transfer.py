"""How ClickHouse's values leave and arrive. `frames` describes the forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from teal_dagster.backends.batches import BATCH_BYTES, grouped, split
from teal_dagster.backends.clickhouse.base_session import ClickHouseBaseSession
from teal_dagster.backends.clickhouse.link import INSERT_BYTES
from teal_dagster.backends.clickhouse.types import type_name
from teal_dagster.backends.frames import Frame, cannot_hold, is_plain
from teal_dagster.backends.narrowing import as_json, plain_columns
from teal_dagster.backends.session import UTC_NAMES
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.errors import DatabaseError
from teal_dagster.project.resolver import Relation

# Outside these it stores the nearest date that it has.
_FIRST, _AFTER_LAST = datetime(1900, 1, 1), datetime(2300, 1, 1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ARROW = (
    "output_format_arrow_string_as_string = 1, output_format_arrow_compression_method = 'none', "
    f"min_insert_block_size_bytes = {BATCH_BYTES}"
)


@contextmanager
def export(
    session: ClickHouseBaseSession,
    relation: Relation,
    columns: Sequence[Column],
    dialect: str,
    condition: str = "1 = 1",
) -> Iterator[Frame]:
    leaving = [_leaving(session, column) for column in columns]
    terms = ", ".join(f"{term} AS c{at}" for at, (_, term) in enumerate(leaving))
    query = f"SELECT {terms} FROM {session.sql(relation)} AS t WHERE {condition}"
    declared = [column for column, _ in leaving]
    with ExitStack() as stack:
        with session.link.running(query) as client:
            if session.backend.locks_a_file:
                # The embedded interface would build a whole Arrow result in memory.
                path = str(Path(stack.enter_context(TemporaryDirectory()), "rows"))
                session.execute(
                    f"INSERT INTO FUNCTION file({session.literal(path)}, ArrowStream) {query} SETTINGS {_ARROW}"
                )
                stream = pa.OSFile(path)
            else:
                stream = client.raw_stream(f"{query} SETTINGS {_ARROW}", fmt="ArrowStream")
        reader = pa.ipc.open_stream(stack.enter_context(stream))
        schema = pa.schema(
            (column.name, _wire(column, kind)) for column, kind in zip(declared, reader.schema.types, strict=True)
        )
        yield Frame(declared, "", schema, (_checked(batch, declared, schema) for batch in split(reader)))


def _leaving(session: ClickHouseBaseSession, column: Column) -> tuple[Column, str]:
    name, kind = f"t.{session.quote(column.name)}", column.type
    if kind.family is Family.NESTED or (kind.element and not is_plain(kind.element)):
        return replace(column, type=SqlType(Family.NESTED, name=kind.name)), f"toJSONString({name})"
    if kind.family in (Family.TIMESTAMP, Family.TIMESTAMPTZ):
        digits = 9 if (kind.size or 0) > 6 else 6
        # Without a zone it means the wall clock, as the server prints it.
        value = f"toString({name})" if kind.family is Family.TIMESTAMP else name
        return replace(column, type=replace(kind, size=digits)), f"toDateTime64({value}, {digits}, 'UTC')"
    if kind.family is Family.DATE:
        return column, f"toDate32({name})"
    fits = is_plain(kind) or kind.element or (kind.family is Family.DECIMAL and (kind.size or 0) <= PORTABLE_DIGITS)
    return column, name if fits else f"CAST({name} AS Nullable(String))"


def _wire(column: Column, kind: pa.DataType) -> pa.DataType:
    return pa.timestamp(kind.unit) if column.type.family is Family.TIMESTAMP else kind


def _checked(batch: pa.RecordBatch, columns: Sequence[Column], schema: pa.Schema) -> pa.RecordBatch:
    for column, values in zip(columns, batch.columns, strict=True):
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            raise cannot_hold(column, "it holds bytes that are not UTF-8. Select hex() of it.") from None
    return pa.record_batch(
        [values.cast(kind) for values, kind in zip(batch.columns, schema.types, strict=True)], schema
    )


def load(session: ClickHouseBaseSession, name: str, frame: Frame) -> Relation:
    columns = []
    for column in frame.columns:
        if (kind := type_name(column.type, session.zone)) is None:
            raise cannot_hold(column, "ClickHouse's decimals have at most 76 digits.")
        columns.append(replace(column, type=replace(column.type, name=kind)))
    table = session.create_temporary(name, columns)
    fill(session, table, [column.name for column in columns], frame)
    return table


def fill(session: ClickHouseBaseSession, table: Relation, names: Sequence[str], frame: Frame) -> None:
    """Insert a frame's columns into a table that has just those, under these names."""
    local_zone = session.value("SELECT timezone()")

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        session.backend.raise_if_cancelled()
        arrays = [_arriving(column, values, local_zone) for column, values in plain_columns(frame, batch, "ClickHouse")]
        return pa.record_batch(arrays, list(names))

    insert = _insert_by_file if session.backend.locks_a_file else _send
    insert(session, table, map(converted, filter(len, split(frame.batches))))


@contextmanager
def _inserting() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise DatabaseError(f"A value cannot be transferred exactly: {error}") from None


def _send(session: ClickHouseBaseSession, table: Relation, batches: Iterator[pa.RecordBatch]) -> None:
    for group in grouped(batches, lambda batch: batch.nbytes, lambda _: 0, INSERT_BYTES):
        with _inserting(), session.link.running("") as client:
            client.insert_arrow(session.sql(table), pa.Table.from_batches(group))


def _insert_by_file(session: ClickHouseBaseSession, table: Relation, batches: Iterator[pa.RecordBatch]) -> None:
    """The embedded engine reads a file itself for about half of what the driver's insert costs."""
    if (first := next(batches, None)) is None:
        return
    columns = [replace(one, name=f"c{at}") for at, one in enumerate(session.columns(table))]
    names = [column.name for column in columns]
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "rows"))
        with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, first.rename_columns(names).schema) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch.rename_columns(names))
        source = f"file({session.literal(path)}, ArrowStream, {session.literal(session.definitions(columns))})"
        # So that memory stays flat, however large the file is.
        settings = "storage_file_read_method = 'pread', max_insert_threads = 1, max_threads = 1"
        with _inserting():
            session.execute(f"INSERT INTO {session.sql(table)} SELECT * FROM {source} SETTINGS {settings}")


def _arriving(column: Column, values: pa.Array, local_zone: str) -> pa.Array:
    kind = values.type
    if column.type.element:
        if not is_plain(column.type.element):
            return as_json(column, values)
        if values.null_count:
            raise cannot_hold(column, "a ClickHouse array cannot be NULL. Use coalesce.")
    elif pa.types.is_time(kind):
        return pc.if_else(
            pc.equal(values.cast(pa.int64()), 86_400 * _TICKS[kind.unit]), "24:00:00", values.cast(pa.string())
        )
    elif pa.types.is_temporal(kind) and values.null_count < len(values):
        per_second = 1 / 86_400 if pa.types.is_date(kind) else _TICKS[kind.unit]
        ticks = pc.min_max(values.cast(pa.int32() if pa.types.is_date(kind) else pa.int64())).as_py()
        low, high = ((limit - datetime(1970, 1, 1)).total_seconds() * per_second for limit in (_FIRST, _AFTER_LAST))
        if ticks["min"] < low or ticks["max"] >= high:
            raise cannot_hold(column, f"ClickHouse's dates run from {_FIRST.year} to {_AFTER_LAST.year - 1}.")
    if column.type.family is Family.TIMESTAMP and local_zone not in UTC_NAMES:
        try:
            return pc.assume_timezone(values, local_zone, ambiguous="earliest")
        except pa.ArrowInvalid as error:
            raise cannot_hold(column, error) from None
    return values.cast(pa.string()) if pa.types.is_null(kind) else values
