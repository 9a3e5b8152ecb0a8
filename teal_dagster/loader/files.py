"""Reads a project's files."""

from __future__ import annotations

import os
from pathlib import Path

from teal_dagster.errors import Place, UsageError
from teal_dagster.project.findings import mistake
from teal_dagster.project.paths import PROFILE

MAX_FILE_MB = 16


def read_text(root: Path, file: str) -> str:
    path = root / file
    try:
        if path.stat().st_size > MAX_FILE_MB << 20:
            raise mistake(Place(file), f"The file is over the limit of {MAX_FILE_MB} MB. Keep data in a data file.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise mistake(Place(file), f"Cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise mistake(Place(file, line), "The text is not UTF-8. Save the file as UTF-8.") from None
    # A database would take a NUL for the end of the statement.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise mistake(Place(file, line), "The text holds a NUL character. Save the file as UTF-8.")
    return text


def files_under(root: Path, folder: str) -> list[tuple[str, ...]]:
    """List a folder's files at any depth, as path parts below it. Editors' hidden files are left out."""
    found: list[tuple[str, ...]] = []
    for entry in sorted((root / folder).iterdir()) if (root / folder).is_dir() else ():
        if entry.name.startswith((".", "__pycache__")):
            continue
        if entry.is_dir():
            found += [(entry.name, *parts) for parts in files_under(root, f"{folder}/{entry.name}")]
        else:
            found.append((entry.name,))
    return found


def project_root(path: str | os.PathLike[str]) -> Path:
    root = Path(path).resolve()
    if not (root / PROFILE).is_file():
        raise UsageError(f"{root} is not a Teal project: it has no {PROFILE}. `teal-dagster init` starts one.")
    return root
