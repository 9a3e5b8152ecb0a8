"""The files that a pipeline reads and writes, and their options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from teal_dagster.datafiles.options import ReadOptions
from teal_dagster.errors import Place
from teal_dagster.teckel.fields import Fields
from teal_dagster.teckel.read_options import read_options

FORMATS = ("csv", "json", "parquet")
_CSV = {"sep": "delim", "delimiter": "delim", "quote": "quote", "escape": "escape", "nullValue": "nullstr"}
_TEXT = ["encoding", "multiLine", "dateFormat", "timestampFormat"]
_OPTIONS = {
    ("csv", False): ["header", "inferSchema", "skipLines", *_TEXT, *_CSV],
    ("csv", True): ["header", *_CSV],
    ("json", False): _TEXT,
    ("parquet", True): ["compression"],
}


def text(value: object) -> str:
    return exp.Literal.string(value).sql("duckdb")


@dataclass(frozen=True)
class DataFile:
    format: str
    path: str
    place: Place
    header: bool
    #: Under DuckDB's names.
    options: Mapping[str, str]
    reading: ReadOptions

    @classmethod
    def of(cls, fields: Fields, *, writing: bool) -> DataFile:
        kind, path = fields.choice("format", FORMATS, code="E-FMT-001"), fields.text("path").removeprefix("file://")
        if not path or (writing and "://" in path):
            raise fields.error("path", "E-X-VALUE", "'path' must name a file or folder, and for an output a local one.")
        given = fields.mapping("options", _OPTIONS.get((kind, writing), ()))
        options = {"delim": ",", "quote": '"'} if kind == "csv" else {}
        options |= {ours: given.text(key) for key, ours in _CSV.items() if key in given}
        if "compression" in given:
            options["compression"] = given.choice("compression", ("snappy", "zstd", "gzip", "lz4", "uncompressed"))
        reading = read_options(given)
        return cls(kind, path, fields.at("path"), reading.header, options, reading)

    def writer(self, *, header: bool, compression: str | None) -> str:
        """Return the options of COPY."""
        options = [f"FORMAT {self.format}", *(f"{key} {text(value)}" for key, value in self.options.items())]
        options += [f"COMPRESSION {compression}"] if compression else []
        return ", ".join([*options, f"HEADER {header}"] if self.format == "csv" else options)
