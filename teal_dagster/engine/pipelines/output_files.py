"""Where a pipeline's output lies on disk, and how it is read back."""

from __future__ import annotations

import glob
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from teal_dagster.backends.session import Session
from teal_dagster.datafiles.reader import read_written
from teal_dagster.engine.folders import environments_folder, file_digest
from teal_dagster.engine.run import Run
from teal_dagster.engine.state.record import Record
from teal_dagster.errors import TealError
from teal_dagster.teckel.model import OutputModel

Types = dict[str, str]


class OutputFiles:
    def __init__(self, run: Run, model: OutputModel) -> None:
        self.run, self.model, self.file = run, model, model.output.file
        self.path = (run.project.root / self.file.path).resolve()
        self.is_folder = (
            self.path.is_dir() or not (self.path.suffix or self.path.exists()) or self.file.path.endswith("/")
        )
        if env := run.project.resolver.env_of(model):
            self.path = environments_folder(run.project.root) / env / quote(model.name, safe="") / self.path.name
        # One file also in a folder, because only one can be replaced atomically.
        self.data = self.path / f"part-00000.{self.file.format}" if self.is_folder else self.path
        #: For all but the rows. A folder, because DuckDB's `*` matches hidden files.
        self.aside = self.data.with_name(f".{self.data.name}.teal")
        #: The finished rows of an overwrite that has yet to remove the folder's older parts.
        self.pending = self.aside / "pending"

    def parts(self) -> list[Path]:
        """List the files that hold its rows."""
        if self.pending.exists():
            return [self.pending]
        if not self.is_folder:
            return [self.data] if self.data.exists() else []
        return sorted(
            part
            for part in self.path.rglob(f"*.{self.file.format}")
            if not any(name.startswith((".", "_")) for name in part.relative_to(self.path).parts)
        )

    def query(self, session: Session) -> str:
        """Return the query for its rows, with the types that they were written with."""
        if not (parts := self.parts()):
            raise TealError(f"E-IO-001: {self.file.path} does not exist. Run {self.model.name} first.")
        types = None if self.file.format == "parquet" else self._types()
        return read_written(session, list(map(str, parts)), self.file.format, self.file.reading, types)

    def _types(self) -> Types | None:
        if recorded := self._recorded():
            content = self.pending if self.pending.exists() else self.data
            return recorded.get(file_digest(content)) if content.exists() else None
        # Format 1 stored them with the Python results.
        with self.run.result_store.open(self.run.result_path(self.model)) as saved:
            return saved.value() if saved and not saved.is_frame else None

    def _recorded(self) -> dict[str, Types]:
        """Return column types by the digest of the content that they describe."""
        path = self.aside / "types"
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise TealError(f"E-IO-001: {path} is damaged. Remove it, and run {self.model.name} again.") from None

    @property
    def record(self) -> Record:
        """Of its last build. One that is missing or damaged only costs another build."""
        with suppress(OSError, ValueError):
            return Record.model_validate_json((self.aside / "record").read_bytes())
        return Record()

    def save_record(self, record: Record) -> None:
        (self.aside / "record").write_text(record.model_dump_json(exclude_defaults=True))

    def has_types(self) -> bool:
        return bool(self._recorded() or self._types())

    @contextmanager
    def recording_types(self, new: Path, types: Types) -> Iterator[None]:
        """Describe both the old content and the new while one replaces the other, since a kill may leave either."""
        if self.file.format == "parquet":
            yield
            return
        entry, before = {file_digest(new): types}, self._recorded()
        if not before and self.data.exists() and (saved := self._types()):
            before = {file_digest(self.data): saved}
        self._record(before | entry)
        yield
        self._record(entry)

    def _record(self, entries: dict[str, Types]) -> None:
        new = self.aside / "types.new"
        new.write_text(json.dumps(entries))
        new.replace(self.aside / "types")


def read_parquet(session: Session, files: list[Path]) -> str:
    paths = ", ".join(session.literal(glob.escape(str(file))) for file in files)
    return f"SELECT * FROM read_parquet([{paths}], hive_partitioning = false, union_by_name = true)"
