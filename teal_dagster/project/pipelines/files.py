"""The files that a pipeline reads and writes, as DuckDB's SQL for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from teal_dagster.datafiles.options import ReadOptions
from teal_dagster.errors import Place
from teal_dagster.project.pipelines.fields import Fields
from teal_dagster.project.pipelines.read_options import read_options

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
    infer_types: bool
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
        return cls(kind, path, fields.at("path"), reading.header, reading.infer_types, options, reading)

    def reader(self, root: Path, types: Mapping[str, str] | None = None) -> str:
        """Return the table function. A folder stands for its files of this format."""
        path = f"{self.path.rstrip('/')}/**/*.{self.format}" if (root / self.path).is_dir() else self.path
        arguments = [text(path)]
        if self.format == "csv":
            # Everything that DuckDB would guess is fixed, but for the escape: files double their quotes or use \.
            arguments += [f"{key} = {text(value)}" for key, value in self.options.items()]
            arguments += [f"header = {self.header}", "skip = 0", "comment = ''", "strict_mode = true"]
            guessing = "sample_size = -1, dateformat = '%Y-%m-%d'" if self.infer_types else "all_varchar = true"
            escape = [] if "escape" in self.options else [f"escape = {text(self.options['quote'])}"]
            arguments += ["auto_detect = false", "allow_quoted_nulls = false", *escape] if types else [guessing]
        if types and self.format != "parquet":
            arguments.append("hive_partitioning = false")
            arguments.append(
                f"columns = {{{', '.join(f'{text(name)}: {text(kind)}' for name, kind in types.items())}}}"
            )
        elif self.format == "json":
            arguments.append("sample_size = -1")
        return f"read_{self.format}({', '.join(arguments)})"

    def writer(self, *, header: bool, compression: str | None) -> str:
        """Return the options of COPY."""
        options = [f"FORMAT {self.format}", *(f"{key} {text(value)}" for key, value in self.options.items())]
        options += [f"COMPRESSION {compression}"] if compression else []
        return ", ".join([*options, f"HEADER {header}"] if self.format == "csv" else options)
