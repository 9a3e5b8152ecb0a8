"""What the tools' projects have in common on disk."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks.generator.dag import new_rows

DATABASE = "./store/bench.duckdb"
Files = Iterable[tuple[str, str]]  # relative path and text


def write_files(folder: Path, files: Files) -> None:
    for relative, text in files:
        path = folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def sql_path(folder: str, name: str) -> str:
    return f"{folder}/{name.replace('.', '/')}.sql"


def new_rows_only(condition: str, this: str) -> str:
    return "{% if " + condition + " %}\n" + new_rows("{{ " + this + " }}") + "\n{% endif %}\n"
