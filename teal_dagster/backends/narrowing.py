"""A frame's columns in few and plain Arrow types, for targets that have fewer types than the source."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator

import pyarrow as pa

from teal_dagster.backends.frames import Frame, cannot_hold, cast_exactly, is_text, rest_name
from teal_dagster.backends.types import Column, Family


def plain_columns(frame: Frame, batch: pa.RecordBatch, target: str) -> Iterator[tuple[Column, pa.Array]]:
    """Give UUIDs as text and decimals as decimals, and refuse infinite dates."""
    for position, column in enumerate(frame.columns):
        values, kind, rest = batch[column.name], column.type, rest_name(position)
        if rest in batch.schema.names and batch[rest].null_count < len(batch):
            raise cannot_hold(column, f"{target} has no such value as {batch[rest].drop_null()[0]}")
        if kind.family is Family.UUID and not is_text(values.type):
            values = pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in values.to_pylist()], pa.string())
        elif kind.family is Family.DECIMAL and kind.size:
            decimal = pa.decimal128 if kind.size <= 38 else pa.decimal256
            values = cast_exactly(batch, column, decimal(min(kind.size, 76), kind.scale))
        yield column, values


def as_json(column: Column, lists: pa.Array) -> pa.Array:
    try:
        return pa.array(
            [None if one is None else json.dumps(one, allow_nan=False) for one in lists.to_pylist()], pa.string()
        )
    except (TypeError, ValueError) as error:
        raise cannot_hold(column, error) from None
