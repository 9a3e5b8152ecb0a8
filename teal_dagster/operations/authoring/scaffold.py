"""Writes the starter project."""

from __future__ import annotations

import json
from pathlib import Path

from teal_dagster.errors import UsageError
from teal_dagster.loader.files import files_under, read_text
from teal_dagster.loader.load import DEFAULT_CONFIG
from teal_dagster.operations.authoring.schemas import schema_files, with_reference
from teal_dagster.project.paths import PROFILE
from teal_dagster.project.unit_tests import UNIT_TESTS

_HERE = Path(__file__).parent


def write_starter(root: Path, config_file: str) -> list[str]:
    """Return the files written. If any is there already, none is."""
    files = {"/".join(parts): read_text(_HERE / "starter", "/".join(parts)) for parts in files_under(_HERE, "starter")}
    files[config_file] = with_reference(files.pop(DEFAULT_CONFIG), config_file, "config")
    files[PROFILE] = with_reference(files[PROFILE], PROFILE, "profile")
    files |= {name: with_reference(files[name], name, "unit_tests") for name in files if name.startswith(UNIT_TESTS)}
    files |= schema_files()
    files[PROFILE] = files[PROFILE].replace("name: starter", f"name: {json.dumps(root.name or 'starter')}")
    if taken := [name for name in files if (root / name).exists() or (root / name).is_symlink()]:
        raise UsageError(f"{root} already has {', '.join(taken)}. Nothing was written; choose an empty folder.")
    if not (root / ".gitignore").exists():
        files[".gitignore"] = "*.duckdb\n*.duckdb.*\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("x", encoding="utf-8") as file:
            file.write(text)
    return sorted(files)
