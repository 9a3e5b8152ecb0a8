"""Keeps what Python assets return, so that a consumer can run later or in another process.

Each is one Arrow IPC stream. A value that is no frame is pickled into the schema's metadata.
"""

from __future__ import annotations

import base64
import glob
import hashlib
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
from filelock import FileLock, Timeout

from teal_dagster.backends.batches import split
from teal_dagster.errors import TealError

FORMAT_VERSION = 1
_ABANDONED_SECONDS = 3600
_FORMAT, _VALUE = b"teal:format", b"teal:value"


def as_reader(value: object) -> pa.RecordBatchReader | None:
    """Return the rows of a DataFrame or of anything that speaks Arrow, and None for other values."""
    # Through import_module, which waits if another step's thread is still importing it.
    pandas = import_module("pandas") if "pandas" in sys.modules else None
    try:
        if pandas and isinstance(value, pandas.DataFrame):
            # A named index, as after groupby, is data; an unnamed one is only the rows' numbers.
            hidden = [name for name in value.index.names if name is not None and name not in value.columns]
            flat = value.reset_index(hidden) if hidden else value
            return pa.table([_column(name, values) for name, values in flat.items()], list(map(str, flat))).to_reader()
        if hasattr(value, "__arrow_c_stream__") and not (pandas and isinstance(value, pandas.Series)):
            return value if isinstance(value, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(value)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise TealError(f"The frame cannot be stored: {'; '.join(map(str, error.args))}") from None
    return None


def _column(name: object, values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise TealError(f"The frame's column {name} cannot be stored: {error}") from None
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    # A period or an interval would arrive as the numbers that pandas keeps it in.
    if getattr(kind, "extension_name", "").startswith("pandas."):
        raise TealError(f"The frame's column {name} is {values.dtype}, which no database has. Convert it.")
    return array


def as_data_frame(table: pa.Table) -> Any:
    import pandas

    # pandas' own dtypes would turn integers with NULLs, and decimals, into floats.
    return table.to_pandas(types_mapper=pandas.ArrowDtype)


@dataclass
class ResultFile:
    reader: pa.RecordBatchReader

    @property
    def is_frame(self) -> bool:
        return _VALUE not in self.reader.schema.metadata

    def value(self) -> Any:
        return pickle.loads(base64.b64decode(self.reader.schema.metadata[_VALUE]))


@dataclass
class ResultDraft(ResultFile):
    #: Of a frame.
    rows: int | None
    digest: str
    publish: Callable[[], None]


class ResultStore:
    """The files under one folder or URL, by their paths below it."""

    def __init__(self, url: str) -> None:
        self.files, self.folder = fsspec.url_to_fs(url)
        self.is_local = "local" in self.files.protocol

    @contextmanager
    def draft(self, path: str, value: object) -> Iterator[ResultDraft]:
        """Write a file aside. It is removed unless the block publishes it."""
        marks = {_FORMAT: str(FORMAT_VERSION)}
        reader = as_reader(value)
        if reader is None:
            marks[_VALUE] = base64.b64encode(_pickled(value)).decode()
        schema = (pa.schema([]) if reader is None else reader.schema).with_metadata(marks)
        rows, digest = 0, hashlib.sha256(f"{schema.remove_metadata()} {marks.get(_VALUE)}".encode())
        with self._scratch_file(path) as new:
            with self.files.open(new, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
                for batch in split(reader or ()):
                    writer.write_batch(batch)
                    rows += len(batch)
                    _add_to(digest, batch)
            with self.files.open(new, "rb") as file:
                publish = partial(self.files.mv, new, f"{self.folder}/{path}")
                yield ResultDraft(
                    pa.ipc.open_stream(file), None if reader is None else rows, digest.hexdigest()[:20], publish
                )

    @contextmanager
    def _scratch_file(self, path: str) -> Iterator[str]:
        new, folder = f"{self.folder}/{path}.{uuid.uuid4().hex}.new", path.rpartition("/")[0]
        self.files.makedirs(f"{self.folder}/{folder}", exist_ok=True)
        with ExitStack() as stack:
            if self.is_local:
                _remove_abandoned(Path(self.folder, folder))
                stack.callback(Path(f"{new}.lock").unlink, missing_ok=True)
                stack.enter_context(FileLock(f"{new}.lock"))
            self.remove_all(f"{folder}/*.new", older_than=_ABANDONED_SECONDS)
            try:
                yield new
            finally:
                with suppress(FileNotFoundError):
                    self.files.rm_file(new)

    def remove_all(self, pattern: str, *, but: str = "", older_than: float = 0) -> None:
        for path in set(self.files.glob(f"{glob.escape(self.folder)}/{pattern}")) - {f"{self.folder}/{but}"}:
            with suppress(FileNotFoundError, NotImplementedError):
                if not older_than or time.time() - self.files.modified(path).timestamp() > older_than:
                    self.files.rm_file(path)

    def remove(self, path: str) -> bool:
        """Return whether there was such a file."""
        if found := bool(self.files.exists(f"{self.folder}/{path}")):
            self.files.rm_file(f"{self.folder}/{path}")
        return found

    @contextmanager
    def open(self, path: str) -> Iterator[ResultFile | None]:
        whole = f"{self.folder}/{path}"
        if not self.files.exists(whole):
            yield None
            return
        with self.files.open(whole, "rb") as file:
            try:
                reader = pa.ipc.open_stream(file)
            except pa.ArrowException:
                raise TealError(f"The stored result {whole} is damaged. Run its model again.") from None
            if int(reader.schema.metadata[_FORMAT]) > FORMAT_VERSION:
                raise TealError(f"{whole} was written by a later teal-dagster. Upgrade teal-dagster.")
            yield ResultFile(reader)


def _remove_abandoned(folder: Path) -> None:
    """Remove the scratch files of killed runs. A run that is alive holds its file's lock."""
    for lock in folder.glob("*.new.lock"):
        with suppress(Timeout, OSError):
            with FileLock(lock, timeout=0):
                lock.with_suffix("").unlink(missing_ok=True)
            lock.unlink()


def _add_to(digest: Any, batch: pa.RecordBatch) -> None:
    """As a stream of its own, since a batch alone leaves out its dictionaries."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    digest.update(sink.getvalue())


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TealError(f"The result is no frame and cannot be pickled, so it cannot be kept: {error}") from None
