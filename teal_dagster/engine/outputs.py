"""Writes a pipeline's output: aside, and then into place with one rename."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Column
from teal_dagster.engine.checks import Examiner
from teal_dagster.engine.facts import trace_lineage
from teal_dagster.engine.failures import blaming
from teal_dagster.engine.inputs import Inputs
from teal_dagster.engine.outcomes import Built, Order
from teal_dagster.engine.pipeline_query import bound_query, coding_errors
from teal_dagster.engine.run import Notify, Run
from teal_dagster.project.model import Model
from teal_dagster.project.pipelines.document import Output
from teal_dagster.project.pipelines.fields import coded
from teal_dagster.project.secrets import mask

_SUFFIXES = {"csv": (".csv", ".tsv", ".psv"), "json": (".json", ".jsonl", ".ndjson"), "parquet": (".parquet", ".pq")}


def write_output(run: Run, order: Order, notify: Notify) -> Built:
    model, output, started = order.model, order.model.output, time.perf_counter()
    assert output
    with blaming(model.file):
        inputs, gate = Inputs(run, model, order.sources), Examiner(run, order.gate, order.sources, gate=True)
        destination = _Destination(run, model, output)
        with run.sessions([*inputs.connections, *gate.connections], notify) as sessions, destination.turn():
            if destination.stays():
                return Built(rows_written=0, seconds=time.perf_counter() - started)
            session = sessions[model.connection]
            copies = {name: inputs.copy_one(sessions, name) for name in inputs.sources}
            references = {name: session.backend.spell_relation(copy) for name, copy in copies.items()}
            gate.fetch(sessions)
            with coding_errors(run.project, model):
                query = written = bound_query(run.project, model, session, references)
                if order.gate:
                    staged, _ = session.stage(query)
                    order.verdicts, written = gate.admit(staged), f"SELECT * FROM {session.sql(staged)}"
                written = _storable(session, written)
                columns = session.describe(written)
                rows = destination.write(session, written, columns)
            built = Built(mask(query), rows, None if output.mode == "append" else rows)
            built.columns, built.seconds = {one.name: one.type.name for one in columns}, time.perf_counter() - started
            # CSV and JSON have no types of their own to be read back with.
            run.keep(run.kept_path(model), model, built.columns)
            built.lineage = trace_lineage(run, session, model, query, list(built.columns), copies)
    return built


def _storable(session: Session, query: str) -> str:
    """A sum of integers is a HUGEINT, which Parquet would hold as a float."""
    huge = [session.quote(column.name) for column in session.describe(query) if column.type.name.endswith("HUGEINT")]
    casts = ", ".join(f"CAST({name} AS BIGINT) AS {name}" for name in huge)
    return f"SELECT * REPLACE ({casts}) FROM {subquery(query)}" if casts else query


class _Destination:
    def __init__(self, run: Run, model: Model, output: Output) -> None:
        self.run, self.model, self.output, self.file = run, model, output, output.file
        self.path = (run.project.root / self.file.path).resolve()
        self.is_folder = (
            self.path.is_dir() or not (self.path.suffix or self.path.exists()) or self.file.path.endswith("/")
        )
        # One file also in a folder, because only one can be replaced atomically.
        self.data = self.path / f"part-00000.{self.file.format}" if self.is_folder else self.path

    @contextmanager
    def turn(self) -> Iterator[None]:
        name = hashlib.sha256(str(self.path).encode()).hexdigest()[:16]
        try:
            with FileLock(Path(tempfile.gettempdir(), f"teal-dagster-{name}.lock"), mode=0o666):
                yield
        except OSError as error:
            raise coded(self.file.place, "E-X-IO", f"Cannot write {self.file.path}: {error.strerror}.") from None

    def stays(self) -> bool:
        """Tell whether the mode leaves the destination alone, or raise if it forbids writing."""
        taken = (
            any(not one.name.startswith(".") for one in self.path.iterdir())
            if self.path.is_dir()
            else self.path.exists()
        )
        if taken and self.output.mode == "error":
            raise coded(
                self.file.place,
                "E-IO-002",
                f"{self.file.path} exists already. Set 'mode' to overwrite, append or ignore.",
            )
        if taken and self.output.mode != "ignore" and not self.is_folder and not self._is_of_our_format():
            raise coded(
                self.file.place, "E-IO-002", f"{self.file.path} exists and is no {self.file.format} file, so it stays."
            )
        if foreign := self._replaced() - set(self.path.glob("part-*")):
            problem = f"{self.file.path} holds {min(foreign).relative_to(self.path)}, which is no part of an output"
            raise coded(self.file.place, "E-IO-002", f"{problem}. Move it, or give the output a folder of its own.")
        return taken and self.output.mode == "ignore"

    def _replaced(self) -> set[Path]:
        """The other files that whoever reads the folder would take for rows of this output."""
        overwrites_folder = self.is_folder and self.output.mode == "overwrite"
        return set(self.path.rglob(f"*.{self.file.format}")) - {self.data} if overwrites_folder else set()

    def _is_of_our_format(self) -> bool:
        with self.path.open("rb") as existing:
            start = existing.read(1024)
        if self.file.format == "parquet":
            return start.startswith(b"PAR1")
        if self.path.suffix.lower() in _SUFFIXES[self.file.format]:
            return not start.startswith(b"PAR1")
        with self.run.kept.open(self.run.kept_path(self.model)) as kept:
            return bool(kept) and b"\0" not in start

    def write(self, session: Session, query: str, columns: list[Column]) -> int:
        self.data.parent.mkdir(parents=True, exist_ok=True)
        new, more = (self.data.with_name(f".{self.data.name}.{suffix}") for suffix in ("new", "more"))

        def copy(rows: str, path: Path, header: bool) -> int:
            options = f"{self.file.writer(header=header)}, USE_TMP_FILE false"
            return session.execute(f"COPY ({rows}\n) TO {session.literal(str(path))} ({options})")

        try:
            if self.output.mode != "append" or not self.data.exists() or not self.data.stat().st_size:
                written = copy(query, new, self.file.header)
            elif self.file.format == "parquet":
                stored = f"SELECT * FROM read_parquet({session.literal(str(self.data))}, hive_partitioning = false)"
                written = copy(query, more, False)
                added = f"SELECT * FROM read_parquet({session.literal(str(more))}, hive_partitioning = false)"
                self._require_same(
                    *([f"{one.name} {one.type.name}" for one in session.describe(rows)] for rows in (stored, added))
                )
                copy(f"{stored} UNION ALL {added}", new, False)
            else:
                self._require_appendable(session, columns)
                written = copy(query, more, False)
                self._concatenate(new, more)
            with new.open("rb") as finished:
                os.fsync(finished.fileno())
            if self.data.exists():
                shutil.copymode(self.data, new)
            new.replace(self.data)
        finally:
            new.unlink(missing_ok=True)
            more.unlink(missing_ok=True)
        for other in self._replaced() & set(self.path.glob("part-*")):
            other.unlink()
        return written

    def _require_appendable(self, session: Session, columns: list[Column]) -> None:
        if self.file.format == "json":
            with self.data.open("rb") as existing:
                if not existing.read(64).lstrip().startswith(b"{"):
                    raise coded(
                        self.file.place,
                        "E-SCHEMA-001",
                        f"{self.file.path} is not JSON Lines, so nothing can be appended.",
                    )
            return
        stored = session.column_names(f"SELECT * FROM {self.file.reader(self.run.project.root)}")
        names = [column.name for column in columns]
        if self.file.header or len(stored) != len(names):
            self._require_same(stored, names)

    def _require_same(self, stored: list[str], new: list[str]) -> None:
        if stored != new:
            both = f"{self.file.path} has the columns ({', '.join(stored)}), and the new rows ({', '.join(new)})."
            raise coded(self.file.place, "E-SCHEMA-001", both)

    def _concatenate(self, new: Path, more: Path) -> None:
        shutil.copyfile(self.data, new)
        with new.open("r+b") as whole, more.open("rb") as rows:
            whole.seek(-1, os.SEEK_END)
            if whole.read(1) != b"\n":
                whole.write(b"\n")
            shutil.copyfileobj(rows, whole)
