"""Opens text files, and holds copies of those that DuckDB cannot read as they were saved."""

from __future__ import annotations

import io
import re
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import BinaryIO

from teal_dagster.datafiles.listing import COMPRESSIONS
from teal_dagster.datafiles.options import DataFileError
from teal_dagster.datafiles.sql import SqlRunner, literal

# What `surrogateescape` makes of a bad byte, and the NUL that UTF-16 has beside each Latin letter.
_UNDECODED = re.compile("[\udc80-\udcff\0]")
_SET_ENCODING = "Set `encoding` to the one that it was saved in, such as windows-1252, utf-16 or utf-16-le."


def compression(file: str) -> str | None:
    return COMPRESSIONS.get(Path(file.split("?")[0] if "://" in file else file).suffix.lower())


class TextFiles:
    def __init__(self, database: SqlRunner, scratch: Path, encoding: str) -> None:
        self.database, self.scratch, self.encoding = database, scratch, encoding
        #: The path of each file's copy.
        self.copies: dict[str, str] = {}

    def lines(self, file: str) -> Generator[str]:
        """Give the lines with their own ends, and without a byte-order mark."""
        with io.TextIOWrapper(self.open(file), self.encoding, "surrogateescape", newline="") as lines:
            try:
                for number, line in enumerate(lines, 1):
                    if _UNDECODED.search(line):
                        raise DataFileError(f"{file}, line {number}: this is not {self.encoding}. {_SET_ENCODING}")
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except UnicodeError:
                raise DataFileError(f"{file} is not {self.encoding}. {_SET_ENCODING}") from None

    def open(self, file: str) -> BinaryIO:
        stream: BinaryIO
        if "://" in file:
            stream = io.BytesIO(self.database.rows(f"SELECT content FROM read_blob({literal(file)})")[0][0])
        else:
            stream = Path(file).open("rb")  # noqa: SIM115
        if packed := compression(file):
            import pyarrow as pa

            stream = pa.input_stream(stream, compression=packed)
        return stream

    def is_plain(self, file: str) -> bool:
        """Tell whether DuckDB gets the same text from the file itself."""
        return self.encoding == "utf-8" and (not compression(file) or Path(file).suffix.islower()) and "://" not in file

    def save_copy(self, file: str, lines: Iterable[str]) -> None:
        path = self.copies.setdefault(file, str(self.scratch / str(len(self.copies))))
        with Path(path).open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(lines)

    def path(self, file: str) -> str:
        return self.copies.get(file, file)
