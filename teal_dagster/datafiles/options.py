"""How to read a data file, and the error for one that cannot be read that way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from teal_dagster.errors import TealError

SUFFIXES = {"csv": (".csv",), "json": (".json", ".jsonl", ".ndjson"), "parquet": (".parquet",)}


class DataFileError(TealError):
    """A file is malformed or ambiguous. The text names the file, the cause and the option to set."""


@dataclass(frozen=True)
class ReadOptions:
    header: bool = False
    #: Without it, every CSV column is text.
    infer_types: bool = False
    #: DuckDB's types for some columns, in place of the inferred ones.
    types: Mapping[str, str] = field(default_factory=dict)
    #: None is a comma, unless the file reads as well with another usual separator.
    separator: str | None = None
    #: Take that other separator, where otherwise reading would stop and ask for it.
    any_separator: bool = False
    quote: str = '"'
    escape: str | None = None
    null_value: str | None = None
    #: The name of a Python codec.
    encoding: str = "utf-8"
    #: A number, even 0, also says that the next row is no title.
    skip_lines: int | None = None
    #: Patterns for strptime.
    date_format: str | None = None
    timestamp_format: str | None = None
