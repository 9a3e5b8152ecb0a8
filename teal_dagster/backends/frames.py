"""Rows on their way from one database to another.

Each column travels under its own name, as Arrow's type for it or as text, whichever the source finds exact. The
target casts it to the declared type. A UUID travels as 16 bytes, and an interval as `1 months 2 days 3 microseconds`.
A date or timestamp may have a second column, `rest_name`, with the text of the values that Arrow cannot carry.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.errors import TealError

WITH_INFINITY = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


def rest_name(position: int) -> str:
    return f"_teal_rest_{position}"


def is_text(arrow_type: Any) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def is_plain(sql_type: SqlType) -> bool:
    """Tell whether Arrow and every driver carry this type exactly, also inside a list."""
    if sql_type.family is Family.INTEGER:
        return sql_type.size is not None and sql_type.size <= (64 if sql_type.signed else 32)
    return sql_type.family in (Family.BOOLEAN, Family.FLOAT, Family.TEXT, Family.BINARY)


def cannot_hold(column: Column, why: object) -> TealError:
    return TealError(f"The column '{column.name}' ({column.type.name}) cannot be transferred exactly: {why}")


def cast_exactly(batch: pa.RecordBatch, column: Column, wanted: pa.DataType) -> pa.Array:
    values = batch[column.name]
    try:
        return values if values.type == wanted else values.cast(wanted)
    except pa.ArrowException as error:
        raise cannot_hold(column, error) from None


@dataclass
class Frame:
    columns: list[Column]
    #: The source's. A target of the same dialect may use the names of the columns' types as they are.
    #: Empty where the source has no use for that.
    dialect: str
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    #: Whether the batches come from stored rows on this machine, so that a target never waits long for one.
    is_at_hand: bool = False

    @contextmanager
    def reading(
        self, schema: pa.Schema | None = None, convert: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda batch: batch
    ) -> Iterator[pa.RecordBatchReader]:
        """Give a driver the batches. It would garble an error from them, or even take it for the end."""
        errors: list[BaseException] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                yield from map(convert, self.batches)
            except Exception as error:
                errors.append(error)
                raise

        try:
            yield pa.RecordBatchReader.from_batches(schema or self.schema, batches())
        finally:
            if errors:
                raise errors[0]
