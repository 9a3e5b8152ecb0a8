"""The files that a path stands for, and the columns that their folders' names add."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from teal_dagster.datafiles.options import SUFFIXES, DataFileError
from teal_dagster.datafiles.sql import SqlRunner, literal

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def list_files(database: SqlRunner, path: str, file_format: str) -> list[str]:
    """`path` is a file, a folder, or else a pattern or URL."""
    if Path(path).is_file():
        return [path]
    if Path(path).is_dir():
        endings = tuple(suffix + packed for suffix in SUFFIXES[file_format] for packed in ("", *COMPRESSIONS))
        files = [file for file in _visible_files(path) if file.lower().endswith(endings)]
    else:
        # What the pattern spells out is wanted, hidden or not.
        spelled = path.split("/")
        wants_hidden = any(_is_hidden(part) and re.search(r"[*?\[]", part) for part in spelled)
        fixed = os.path.expanduser(re.split(r"[*?\[]", path)[0]).count("/")  # noqa: PTH111
        files = [
            file
            for (file,) in database.rows(f"FROM glob({literal(path)})")
            if wants_hidden or not any(_is_hidden(part) and part not in spelled for part in file.split("/")[fixed:])
        ]
    if not files:
        raise DataFileError(f"No {file_format} file is found at {path}.")
    return sorted(files)


def _visible_files(folder: str) -> Iterator[str]:
    for entry in Path(folder).iterdir():
        if not _is_hidden(entry.name):
            yield from _visible_files(str(entry)) if entry.is_dir() else [str(entry)]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def folder_values(file: str) -> dict[str, str | None]:
    """Return what folders such as `day=2024-01-01` say of a file's rows."""
    pairs = (part.split("=", 1) for part in file.split("?")[0].split("/")[:-1] if "=" in part[1:])
    return {
        key: None if value in ("", "NULL", "__HIVE_DEFAULT_PARTITION__") else unquote(value) for key, value in pairs
    }
