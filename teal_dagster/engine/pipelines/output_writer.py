"""Writes an output's file: aside, and then into place with one rename."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Column
from teal_dagster.engine.pipelines.output_files import OutputFiles, read_parquet
from teal_dagster.engine.run import Run
from teal_dagster.teckel.fields import coded
from teal_dagster.teckel.model import OutputModel

_SUFFIXES = {"csv": (".csv", ".tsv", ".psv"), "json": (".json", ".jsonl", ".ndjson"), "parquet": (".parquet", ".pq")}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


class OutputWriter(OutputFiles):
    def __init__(self, run: Run, model: OutputModel) -> None:
        super().__init__(run, model)
        self.mode: str = model.output.mode
        self.compression = None if self.file.format == "parquet" else _COMPRESSIONS.get(self.data.suffix.lower())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock beside the file, the one place that all its writers agree on."""
        lock = self.data.with_name(f".{self.data.name}.lock")
        try:
            # Nothing will be written, and the folder may be read-only.
            if self.mode == "ignore" and self._is_taken():
                yield
                return
            with FileLock(lock, mode=0o666):
                try:
                    yield
                finally:
                    with suppress(OSError):
                        self.aside.rmdir()
                    # Safe while it is held: whoever waits on the removed file opens a new one.
                    lock.unlink(missing_ok=True)
        except OSError as error:
            problem = f"Cannot write {self.file.path}: {error.strerror or error}."
            raise coded(self.file.place, "E-X-IO", problem) from None

    def _is_taken(self) -> bool:
        if self.path.is_dir():
            return self.pending.exists() or any(not one.name.startswith(".") for one in self.path.iterdir())
        return self.path.exists()

    def remove(self) -> None:
        shutil.rmtree(self.aside, ignore_errors=True)
        for part in self.parts():
            part.unlink()

    def copy_from(self, other: OutputFiles) -> None:
        """Take over the rows of the same output in another place, with their types."""
        for file in (*other.parts(), *other.aside.glob("types")):
            copy = self.data.parent / file.relative_to(other.data.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    def stays(self) -> bool:
        """Tell whether the mode leaves the destination alone, or raise if it forbids writing."""
        taken = self._is_taken()
        if taken and self.mode == "error":
            raise coded(
                self.file.place,
                "E-IO-002",
                f"{self.file.path} exists already. Set 'mode' to overwrite, append or ignore.",
            )
        if taken and self.mode != "ignore" and not self.is_folder and not self._is_of_our_format():
            raise coded(
                self.file.place, "E-IO-002", f"{self.file.path} exists and is no {self.file.format} file, so it stays."
            )
        replaced = set(self.parts()) if self.mode == "overwrite" else set()
        if foreign := replaced - self._older_parts() - {self.data, self.pending}:
            problem = f"{self.file.path} holds {min(foreign).relative_to(self.path)}, which is no part of an output"
            raise coded(self.file.place, "E-IO-002", f"{problem}. Move it, or give the output a folder of its own.")
        return taken and self.mode == "ignore"

    def _older_parts(self) -> set[Path]:
        patterns = (f"part-*.{self.file.format}{suffix}" for suffix in ("", *_COMPRESSIONS))
        return {part for pattern in patterns for part in self.path.glob(pattern)} - {self.data}

    def _is_of_our_format(self) -> bool:
        with self.path.open("rb") as existing:
            start = existing.read(1024)
        if self.file.format == "parquet":
            return start.startswith(b"PAR1")
        name = self.path.stem if self.compression else self.path.name
        if name.lower().endswith(_SUFFIXES[self.file.format]):
            return not start.startswith(b"PAR1")
        return self.has_types() and (bool(self.compression) or b"\0" not in start)

    def write(self, session: Session, query: str, columns: list[Column]) -> int:
        self.aside.mkdir(exist_ok=True)
        new, more = self.aside / "new", self.aside / "more"

        def copy(rows: str, path: Path, header: bool = False, compression: str | None = None) -> int:
            options = f"{self.file.writer(header=header, compression=compression)}, USE_TMP_FILE false"
            return session.execute(f"COPY ({rows}\n) TO {session.literal(str(path))} ({options})")

        self._finish_overwrite()
        appends = self.mode == "append" and any(part.stat().st_size for part in self.parts())
        try:
            if appends and self.file.format != "parquet":
                columns = self._columns_after_append(session, query, columns)
            if not (appends and self.data.exists() and self.data.stat().st_size):
                written = copy(query, new, self.file.header, self.compression)
            elif self.file.format == "parquet":
                written = copy(query, more)
                stored, added = read_parquet(session, [self.data]), read_parquet(session, [more])
                self._require_same(
                    *([f"{one.name} {one.type.name}" for one in session.describe(rows)] for rows in (stored, added))
                )
                copy(f"{stored} UNION ALL {added}", new)
            else:
                written = copy(query, more)
                self._concatenate(new, more)
            self._publish(new, columns)
        finally:
            new.unlink(missing_ok=True)
            more.unlink(missing_ok=True)
        return written

    def _publish(self, new: Path, columns: list[Column]) -> None:
        with new.open("rb") as finished:
            os.fsync(finished.fileno())
        if self.data.exists():
            shutil.copymode(self.data, new)
        with self.recording_types(new, {column.name: column.type.name for column in columns}):
            new.replace(self.pending if self.mode == "overwrite" and self._older_parts() else self.data)
        self._finish_overwrite()

    def _finish_overwrite(self) -> None:
        """Show the new part only once the old ones are gone. This also ends what a killed run began."""
        if self.pending.exists():
            for part in self._older_parts():
                part.unlink()
            self.pending.replace(self.data)

    def _columns_after_append(self, session: Session, query: str, columns: list[Column]) -> list[Column]:
        """Return columns that hold the stored rows and the new ones, or raise if those do not fit together."""
        if self.file.format == "json" and self.data.exists():
            with pa.input_stream(self.data, self.compression) as existing:
                if existing.read(64).lstrip()[:1] not in (b"{", b""):
                    problem = f"{self.file.path} is not JSON Lines, so nothing can be appended."
                    raise coded(self.file.place, "E-SCHEMA-001", problem)
        stored, new = subquery(self.query(session)), subquery(query)
        if self.file.format == "json":
            return session.describe(f"FROM {stored} UNION ALL BY NAME FROM {new}")
        stored_names, names = session.column_names(f"FROM {stored}"), [column.name for column in columns]
        if self.file.header or len(stored_names) != len(names):
            self._require_same(stored_names, names)
        return session.describe(f"FROM {new} UNION ALL FROM {stored}")

    def _require_same(self, stored: list[str], new: list[str]) -> None:
        if stored != new:
            both = f"{self.file.path} has the columns ({', '.join(stored)}), and the new rows ({', '.join(new)})."
            raise coded(self.file.place, "E-SCHEMA-001", both)

    def _concatenate(self, new: Path, more: Path) -> None:
        with pa.output_stream(new, self.compression) as whole:
            last = b"\n"
            with pa.input_stream(self.data, self.compression) as stored:
                while block := stored.read(1 << 20):
                    whole.write(block)
                    last = block[-1:]
            if last != b"\n":
                whole.write(b"\n")
            with more.open("rb") as rows:
                shutil.copyfileobj(rows, whole)
