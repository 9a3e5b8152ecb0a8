"""Keeps the Arrow batches of a stream within a size, however wide its rows are or become."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
BATCH_BYTES = 8 << 20
BATCH_ROWS = 65_536


def grouped(
    items: Iterable[T],
    bytes_of: Callable[[T], int],
    rows_of: Callable[[T], int] = lambda _: 1,
    max_bytes: int = BATCH_BYTES,
) -> Iterator[list[T]]:
    """Gather rows, or small batches, into lists within both limits. An item that is larger comes alone."""
    group: list[T] = []
    group_bytes = group_rows = 0
    for item in items:
        size, rows = bytes_of(item), rows_of(item)
        if group and (group_bytes + size > max_bytes or group_rows + rows > BATCH_ROWS):
            yield group
            group, group_bytes, group_rows = [], 0, 0
        group.append(item)
        group_bytes += size
        group_rows += rows
    if group:
        yield group


def split(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut batches that are over the size into slices. A row that is larger comes alone."""
    for batch in batches:
        if len(batch) > 1 and _is_too_large(batch):
            middle = len(batch) // 2
            yield from split((batch[:middle], batch[middle:]))
        else:
            yield batch


def resized(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut large batches and join small ones, so that a source can be read a few rows at a time."""
    # The buffers' size is far quicker to get than `nbytes`, and never less.
    for group in grouped(split(batches), pa.RecordBatch.get_total_buffer_size, len):
        yield pa.concat_batches(group) if len(group) > 1 else group[0]


def spooled(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Copy a stream to a temporary file without a name, so that its source is free while the copy is read."""

    def batches() -> Iterator[pa.RecordBatch]:
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, schema) as writer:
                for batch in split(reader):
                    writer.write_batch(batch)
            file.seek(0)
            yield None
            yield from pa.ipc.open_stream(file)

    schema, copy = reader.schema.remove_metadata(), batches()
    # Fills the file. From here on the generator closes it, also if it is dropped unread.
    next(copy)
    return pa.RecordBatchReader.from_batches(schema, copy)


def _is_too_large(batch: pa.RecordBatch) -> bool:
    if batch.get_total_buffer_size() <= BATCH_BYTES:
        return False
    # A slice of a view type, as Polars makes, would be written with all of the batch's text.
    if any("_view" in str(kind) for kind in batch.schema.types):
        return False
    # An empty slice counts what no cut makes smaller, such as a dictionary.
    return bool(batch.nbytes - batch.slice(0, 0).nbytes > BATCH_BYTES)
