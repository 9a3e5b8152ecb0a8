"""Reads a seed's file."""

from __future__ import annotations

import re

from teal_dagster.backends.session import Session
from teal_dagster.datafiles.options import DataFileError, ReadOptions
from teal_dagster.datafiles.reader import read_files
from teal_dagster.errors import Place
from teal_dagster.project.findings import mistake
from teal_dagster.project.loaded import SeedModel

#: The reader's advice on options that only a pipeline has.
_OPTIONS = re.compile(r" \(`sep`\)|, or set `[^.]*|(?<=\.) [^.]*[Ss]et (`|it)[^.]*\.")


def seed_query(duckdb: Session, seed: SeedModel) -> str:
    """Called in the project's folder. A column with a declared type is left as text."""
    as_text = {column.name.strip('"`'): "VARCHAR" for column in seed.typed_columns}
    options = ReadOptions(header=True, infer_types=True, types=as_text, any_separator=True)
    try:
        return read_files(duckdb, seed.file, "csv", options)
    except DataFileError as error:
        where = re.match(rf"{re.escape(seed.file)}(?:, line (\d+))?: ", text := _OPTIONS.sub("", str(error)))
        problem = text[where.end() :] if where else text.replace(seed.file, "the file")
        advice = " A seed is UTF-8 text whose first line names the columns."
        line = int(where[1] or 0) if where else 0
        raise mistake(Place(seed.file, line), problem[:1].upper() + problem[1:] + advice) from None
