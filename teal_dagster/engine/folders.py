"""The folders in which runs leave their history and results."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from teal_dagster.errors import UsageError
from teal_dagster.project.paths import expanded

STATE_FOLDER = ".teal"


def state_folder(root: Path) -> Path:
    """Return the project's folder for history and Python results, which ignores itself in git."""
    folder = root / STATE_FOLDER
    folder.mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
    return folder


def environments_folder(root: Path) -> Path:
    """Holds a folder for each environment, with its history and the files that its pipelines wrote."""
    return root / STATE_FOLDER / "envs"


def home_folder(root: Path, *, create: bool = True, env: str = "") -> Path:
    """Return the folder of Dagster's instance. On production's, an environment's daemon would take up its runs."""
    if env:
        folder = environments_folder(root) / env / STATE_FOLDER
        if create:
            state_folder(root)
            folder.mkdir(parents=True, exist_ok=True)
        return folder
    if home := os.environ.get("DAGSTER_HOME"):
        if not expanded(home).is_dir():
            raise UsageError(f"DAGSTER_HOME is set to {home}, which is not a folder.")
        return expanded(home).resolve()
    return state_folder(root) if create else root / STATE_FOLDER


def file_digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
