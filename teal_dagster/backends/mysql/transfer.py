"""How MySQL's values leave and arrive: as lines of text, which the server and Arrow make and parse in bulk."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pymysql.cursors import SSCursor

from teal_dagster.backends.batches import grouped, split
from teal_dagster.backends.frames import Frame, cannot_hold, cast_exactly
from teal_dagster.backends.mysql.base_session import MySQLBaseSession
from teal_dagster.backends.mysql.types import type_name
from teal_dagster.backends.narrowing import as_json, plain_columns
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.errors import DatabaseError, TealError
from teal_dagster.project.resolver import Relation

_UNQUOTED = (
    Family.INTEGER,
    Family.DECIMAL,
    Family.FLOAT,
    Family.DATE,
    Family.TIME,
    Family.TIMESTAMP,
    Family.TIMESTAMPTZ,
)
_ARROW_TYPES = {
    Family.DATE: pa.date32(),
    Family.TIMESTAMP: pa.timestamp("us"),
    Family.TIMESTAMPTZ: pa.timestamp("us"),
    Family.TIME: pa.string(),
    Family.FLOAT: pa.float64(),
}
_INSERT_BYTES = 1 << 20


@contextmanager
def export(
    session: MySQLBaseSession, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
) -> Iterator[Frame]:
    with _in_utc(session):
        source = f"{session.sql(relation)} WHERE {condition}"
        columns = [_fitted(session, source, column) for column in columns]
        # The driver is Python, and spends its time by the cell. So each row comes as one.
        line = ", ".join(f"IFNULL({_field(session.quote(column.name), column.type)}, '')" for column in columns)
        schema = pa.schema((column.name, _arrow_type(column.type)) for column in columns)
        connection = session.link.connection
        connection.use_unicode = False
        try:
            with session.link.running(f"SELECT CONCAT_WS(',', {line}, '') FROM {source}", SSCursor) as cursor:
                yield Frame(columns, "", schema, (_parse(rows, columns, schema) for rows in _chunks(session, cursor)))
                cursor.close()
        finally:
            connection.use_unicode = True


@contextmanager
def _in_utc(session: MySQLBaseSession) -> Iterator[None]:
    before = session.literal(session.value("SELECT @@time_zone"))
    session.execute("SET time_zone = '+00:00'")
    try:
        yield
    finally:
        with suppress(TealError):
            session.link.execute(f"SET time_zone = {before}")


def _chunks(session: MySQLBaseSession, cursor: Any) -> Iterator[list[bytes]]:
    for rows in grouped((line for (line,) in cursor.fetchall_unbuffered()), lambda line: len(line or b"")):
        session.backend.raise_if_cancelled()
        if not all(rows):
            raise TealError("A row is longer than the server's max_allowed_packet. Raise that.")
        yield rows


def _fitted(session: MySQLBaseSession, source: str, column: Column) -> Column:
    """A sum declares more digits than other databases have. The target checks each value against those it has."""
    kind = column.type
    if kind.family is Family.DECIMAL and (kind.size or 0) > PORTABLE_DIGITS:
        limit = f"1{'0' * (PORTABLE_DIGITS - kind.scale)}"
        if not session.rows(f"SELECT 1 FROM {source} AND abs({session.quote(column.name)}) >= {limit} LIMIT 1"):
            return replace(column, type=replace(kind, size=PORTABLE_DIGITS))
    return column


def _field(name: str, kind: SqlType) -> str:
    if kind.family is Family.FLOAT:
        # As a double: a float prints with only six digits.
        return f"{name} + 0e0"
    if kind.family in _UNQUOTED:
        return name
    text = {Family.BINARY: f"HEX({name})", Family.BITS: f"BIN({name})"}.get(
        kind.family, f"CONVERT({name} USING utf8mb4)"
    )
    # CONCAT gives NULL for a value that is too long, which must not pass for the value's own NULL.
    quoted = f"""CONCAT('"', REPLACE({text}, '"', '""'), '"')"""
    return f"""IF({name} IS NULL, '', IFNULL({quoted}, '"too long",'))"""


def _arrow_type(kind: SqlType) -> pa.DataType:
    if kind.family is Family.INTEGER:
        return pa.int64() if kind.signed or (kind.size or 0) < 64 else pa.uint64()
    if kind.family is Family.TIMESTAMPTZ:
        return pa.timestamp("us", "UTC")
    return pa.binary() if kind.family is Family.BINARY else _ARROW_TYPES.get(kind.family, pa.string())


def _parse(rows: list[bytes], columns: Sequence[Column], schema: pa.Schema) -> pa.RecordBatch:
    data, names = b"\n".join(rows), [*schema.names, "_teal_end"]
    try:
        texts = pyarrow.csv.read_csv(
            io.BytesIO(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        raise TealError("A value is longer than the server's max_allowed_packet. Raise that.") from None
    batch, arrays = texts.combine_chunks().to_batches()[0], []
    for column, wanted in zip(columns, schema.types, strict=True):
        if column.type.family is Family.BINARY:
            arrays.append(
                pa.array(
                    [text if text is None else bytes.fromhex(text) for text in batch[column.name].to_pylist()], wanted
                )
            )
        else:
            arrays.append(cast_exactly(batch, column, _ARROW_TYPES.get(column.type.family, wanted)).cast(wanted))
    return pa.record_batch(arrays, schema)


def load(session: MySQLBaseSession, name: str, frame: Frame) -> Relation:
    table = Relation(None, name)
    definitions = []
    for column in frame.columns:
        if (kind := type_name(column.type)) is None:
            raise cannot_hold(column, "MySQL's decimals have at most 65 digits, and 30 after the point.")
        definitions.append(f"{session.quote(column.name)} {kind}")
    session.execute(f"CREATE TEMPORARY TABLE {session.sql(table)} {session.table_body(definitions)}")
    fill(session, table, [column.name for column in frame.columns], frame)
    return table


def fill(session: MySQLBaseSession, table: Relation, names: Sequence[str], frame: Frame) -> int:
    """Insert a frame's columns into a table that has just those, under these names. Return the row count."""
    columns, rows = [replace(one, name=name) for one, name in zip(frame.columns, names, strict=True)], 0
    # MySQL 8 has it off unless its administrator says otherwise.
    by_file = bool(session.value("SELECT @@local_infile"))
    for batch in filter(len, split(frame.batches)):
        session.backend.raise_if_cancelled()
        fields = [_literals(column, values, by_file) for column, values in plain_columns(frame, batch, "MySQL")]
        (_load_file if by_file else _insert)(session, table, columns, pc.binary_join_element_wise(*fields, ","))
        # LOAD DATA LOCAL stores what it can of a bad value and only warns. The warning names the column.
        for _, _, warning in session.rows("SHOW WARNINGS LIMIT 1"):
            raise TealError(f"A value cannot be transferred exactly: {warning}")
        rows += len(batch)
    return rows


def _literals(column: Column, values: pa.Array, by_file: bool) -> pa.Array:
    """Write values as SQL does, which LOAD DATA can be told to read too."""
    kind = values.type
    if pa.types.is_null(kind):
        return pa.repeat("NULL", len(values))
    if column.type.family is Family.BINARY:
        form = "'{}'" if by_file else "x'{}'"
        return pa.array(["NULL" if raw is None else form.format(raw.hex()) for raw in values.to_pylist()], pa.string())
    if column.type.element:
        values = as_json(column, values)
    elif pa.types.is_boolean(kind):
        values = values.cast(pa.int8())
    elif pa.types.is_floating(kind):
        if pc.any(pc.invert(pc.is_finite(values))).as_py():
            raise cannot_hold(column, "MySQL has neither NaN nor infinity.")
        values = values.cast(pa.float64())
    elif pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        micros = pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us")
        values = cast_exactly(pa.record_batch([values], [column.name]), column, micros)
        if pa.types.is_time(kind):
            # Arrow does not print the end of the day.
            values = pc.if_else(pc.equal(values.cast(pa.int64()), 86_400_000_000), "24:00:00", values.cast(pa.string()))
    text = values.cast(pa.string())
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        for special, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\0", "\\0")):
            text = pc.replace_substring(text, special, escaped)
    return pc.binary_join_element_wise("'", text, "'", "").fill_null("NULL")


def _load_file(session: MySQLBaseSession, table: Relation, columns: Sequence[Column], lines: pa.Array) -> None:
    binary = {f"@c{at}": one for at, one in enumerate(columns) if one.type.family is Family.BINARY}
    targets = ", ".join(f"@c{at}" if f"@c{at}" in binary else session.quote(one.name) for at, one in enumerate(columns))
    decoding = ", ".join(f"{session.quote(one.name)} = UNHEX({variable})" for variable, one in binary.items())
    with NamedTemporaryFile() as file:
        file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        file.flush()
        session.link.load_file(
            f"LOAD DATA LOCAL INFILE {session.literal(file.name)} INTO TABLE {session.sql(table)} "
            "CHARACTER SET utf8mb4 "
            f"FIELDS TERMINATED BY ',' ENCLOSED BY '''' ({targets}){f' SET {decoding}' if decoding else ''}"
        )


def _insert(session: MySQLBaseSession, table: Relation, _: Sequence[Column], lines: pa.Array) -> None:
    for rows in grouped(lines.to_pylist(), lambda line: len(line.encode()), max_bytes=_INSERT_BYTES):
        try:
            session.execute(f"INSERT INTO {session.sql(table)} VALUES ({'),('.join(rows)})")
        except DatabaseError as error:
            raise TealError(f"A value cannot be transferred exactly: {error}") from None
