"""Between frames and Arrow as Python code knows it, through a DuckDB in memory that stores nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import duckdb
import pyarrow as pa

from teal_dagster.backends.batches import split
from teal_dagster.backends.duckdb import DuckDB, DuckDBConfig, transfer
from teal_dagster.backends.duckdb.session import DuckDBSession
from teal_dagster.backends.frames import Frame, cast_exactly
from teal_dagster.backends.session import subquery
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.errors import Place, TealError
from teal_dagster.project.connections import Connection


@contextmanager
def in_memory() -> Iterator[DuckDBSession]:
    backend = DuckDB(Connection("memory", "duckdb", cast(Any, DuckDB), DuckDBConfig(), None, Place("")), Path())
    with duckdb.connect() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        yield DuckDBSession(backend, cursor)


@contextmanager
def to_arrow(frame: Frame) -> Iterator[pa.RecordBatchReader]:
    select_list = transfer.arriving(frame)
    with in_memory() as session, frame.reading() as reader, session.scanning(reader) as source:
        typed = f"SELECT {select_list} FROM {session.sql(source)}"
        query = f"SELECT {transfer.for_python(session.describe(typed))} FROM {subquery(typed)}"
        with session.stream(query) as (schema, batches):
            yield pa.RecordBatchReader.from_batches(schema, batches)


@contextmanager
def from_arrow(reader: pa.RecordBatchReader, dialect: str) -> Iterator[Frame]:
    """Make a frame for a target of that dialect."""
    names = [name.lower() for name in reader.schema.names]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise TealError(f"The frame has more than one column named '{repeated}', letter case aside. Rename one.")
    schema = pa.schema(field.with_type(_readable(field.type)) for field in reader.schema)
    source = Frame([], "", schema, (_cast(batch, schema) for batch in split(reader)))
    with in_memory() as session, source.reading() as checked, session.scanning(checked) as view:
        with session.export(view, session.columns(view), dialect) as frame:
            yield frame


def _readable(kind: pa.DataType) -> pa.DataType:
    """Return the type to cast to first, where DuckDB would round a column or refuse it."""
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_float16(kind):
        return pa.float32()
    return pa.decimal128(PORTABLE_DIGITS, min(kind.scale, PORTABLE_DIGITS)) if pa.types.is_decimal256(kind) else kind


def _cast(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = [Column(field.name, SqlType(Family.OTHER, name=str(field.type))) for field in batch.schema]
    return pa.record_batch(
        [cast_exactly(batch, one, kind) for one, kind in zip(columns, schema.types, strict=True)], schema
    )
