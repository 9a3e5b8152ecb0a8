"""How PostgreSQL's values leave and arrive. `frames` describes the forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from teal_dagster.backends.frames import WITH_INFINITY, Frame, cannot_hold, cast_exactly, is_plain, is_text, rest_name
from teal_dagster.backends.postgres.base_session import PostgresBaseSession
from teal_dagster.backends.postgres.names import cut_apart, folded
from teal_dagster.backends.postgres.types import shared_type, type_name
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.errors import DatabaseError
from teal_dagster.project.resolver import Relation

_TEXT_FORMS = "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3"
# Later than this overflows a count of microseconds from 1970.
_LAST_IN_ARROW = "'294246-12-31'"
# The driver encodes a whole batch and then sends it. While one fits the socket's buffer, the server works meanwhile.
_SENT_ROWS = 8192
# The Arrow type whose bytes the driver sends as each of these.
_BINARY_FORMS = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
    "uuid": pa.binary(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}


@contextmanager
def export(
    session: PostgresBaseSession, relation: Relation, columns: Sequence[Column], dialect: str, condition: str = "1 = 1"
) -> Iterator[Frame]:
    same = dialect == "postgres"
    # A source may be a materialized view, or lie on a replica.
    ((kind, can_stage),) = session.rows(
        f"SELECT (SELECT relkind::text FROM pg_class WHERE oid = {session.oid(relation)}), "
        "has_database_privilege(current_database(), 'TEMP') AND current_setting('transaction_read_only') = 'off'"
    )
    with session.attempt(keep=False):
        # The rows are measured and then read, so both must see one snapshot, which TRUNCATE does not respect.
        session.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {_TEXT_FORMS}")
        if kind not in ("m", "f"):
            session.execute(f"LOCK TABLE {session.sql(relation)} IN ACCESS SHARE MODE")
        source = f"{session.sql(relation)} WHERE {condition}"
        if not same and any(map(_needs_measuring, columns)):
            if kind == "v" and can_stage:
                source = session.sql(session.stage(f"SELECT * FROM {source}")[0])
            columns = _measured(session, source, columns)
        terms = (term for position, column in enumerate(columns) for term in _leaving(session, position, column, same))
        with session.link.stream(f"SELECT {', '.join(terms)} FROM {source}") as (schema, batches):
            yield Frame(list(columns), "postgres", schema, batches)


def _is_loose_number(kind: SqlType) -> bool:
    portable = kind.size is not None and 0 <= kind.scale <= kind.size <= PORTABLE_DIGITS
    return kind.name == "money" or (kind.family is Family.DECIMAL and not portable)


def _needs_measuring(column: Column) -> bool:
    return bool(column.type.element) or _is_loose_number(column.type)


def _measured(session: PostgresBaseSession, source: str, columns: Sequence[Column]) -> list[Column]:
    """Find what a column's type leaves open: the digits of a number, and the dimensions of an array."""
    terms = []
    for column in filter(_needs_measuring, columns):
        name, element = session.quote(column.name), column.type.element
        number = "e::numeric" if element else f"{name}::numeric"
        facts = [f"scale({number})", f"min_scale({number})", f"abs({number})"]
        if element:
            facts = [f"(SELECT max({fact}) FROM unnest({name}) AS e)" for fact in facts]
        if not _is_loose_number(element or column.type):
            facts = ["0"] * 3
        deep = f"bool_or(array_ndims({name}) > 1)" if element else "false"
        terms.append(
            f"ARRAY[max({facts[0]}), max({facts[1]}), length(ltrim(trunc(max({facts[2]}))::text, '0')), {deep}::int]"
        )
    found = iter(session.rows(f"SELECT {', '.join(terms)} FROM {source}")[0])
    return [_fitted(one, *(fact or 0 for fact in next(found))) if _needs_measuring(one) else one for one in columns]


def _fitted(column: Column, scale: int, least_scale: int, digits: int, deep: int) -> Column:
    kind = column.type
    if deep:
        return replace(column, type=SqlType(Family.NESTED, name=kind.name))
    if not _is_loose_number(kind.element or kind):
        return column
    scale = scale if digits + scale <= PORTABLE_DIGITS else least_scale
    number = SqlType(Family.DECIMAL, max(PORTABLE_DIGITS, digits + scale), scale, name=(kind.element or kind).name)
    return replace(column, type=replace(kind, element=number) if kind.element else number)


def _leaving(session: PostgresBaseSession, position: int, column: Column, same: bool) -> Iterator[str]:
    name, kind = session.quote(column.name), column.type
    if kind.family in WITH_INFINITY:
        ordinary = f"{name} > '-infinity' AND {name} < {_LAST_IN_ARROW}"
        yield f"CASE WHEN {ordinary} THEN {name} END AS {name}"
        yield f"CASE WHEN NOT ({ordinary}) THEN {name}::text END AS {rest_name(position)}"
    elif kind.family is Family.TEXT or not (is_plain(kind) or kind.family in (Family.UUID, Family.TIME)):
        yield f"{f'{name}::text' if same else _portable(name, kind)} AS {name}"
    else:
        yield f"{f'uuid_send({name})' if kind.family is Family.UUID else name} AS {name}"


def _portable(value: str, kind: SqlType) -> str:
    if kind.family is Family.NESTED:
        return f"to_json({value})::text"
    if kind.element:
        if is_plain(kind.element):
            return f"{value}::text[]" if kind.element.family is Family.TEXT else value
        items = f"SELECT {_portable('e', kind.element)} FROM unnest({value}) WITH ORDINALITY AS u(e, n) ORDER BY n"
        return f"CASE WHEN {value} IS NOT NULL THEN ARRAY({items}) END"
    if kind.family is Family.INTERVAL:
        year, month, day, hour, minute, micros = (
            f"extract({part} FROM {value})::bigint"
            for part in ("year", "month", "day", "hour", "minute", "microseconds")
        )
        time = f"({hour} * 60 + {minute}) * 60000000 + {micros}"
        parts = f"({year} * 12 + {month}) || ' months ' || {day} || ' days ' || ({time}) || ' microseconds'"
        return f"CASE WHEN isfinite({value}) THEN {parts} ELSE {value}::text END"
    return f"{value}::numeric::text" if kind.name == "money" else f"{value}::text"


def load(session: PostgresBaseSession, name: str, frame: Frame) -> Relation:
    """Land each column in its final type where its bytes allow, and else as text that is then cast."""
    table = session.backend.relation(None, name)
    names = [column.name for column in frame.columns]
    if frame.dialect != "postgres":
        # As if the table were created without quotes, so that `select UserId` finds its column.
        names = cut_apart([folded(name) if session.backend.spell(name) == name else name for name in names])
    final = [_final_type(session, column, frame.dialect) for column in frame.columns]
    landing = [
        _landing(frame.schema.field(column.name).type, kind) for column, kind in zip(frame.columns, final, strict=True)
    ]
    rests = {
        rest_name(position): position for position in range(len(names)) if rest_name(position) in frame.schema.names
    }
    schema = pa.schema(
        [*zip(names, (wire for wire, _ in landing), strict=True), *((rest, pa.string()) for rest in rests)]
    )
    used_rests: set[str] = set()

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        session.backend.raise_if_cancelled()
        used_rests.update(rest for rest in rests if batch[rest].null_count < len(batch))
        arrays = [cast_exactly(batch, column, wire) for column, (wire, _) in zip(frame.columns, landing, strict=True)]
        return pa.RecordBatch.from_arrays([*arrays, *(batch[rest].cast(pa.string()) for rest in rests)], schema=schema)

    sql, quoted = session.sql(table), [session.quote(name) for name in names]
    definitions = [f"{name} {kind}" for name, (_, kind) in zip(quoted, landing, strict=True)]
    session.execute(f"CREATE TEMPORARY TABLE {sql} ({', '.join([*definitions, *(f'{rest} text' for rest in rests)])})")
    rows = _send(session, table, schema, map(convert, frame.batches))

    casts = {at: f"{quoted[at]}::{final[at]}" for at in range(len(names)) if landing[at][1] != final[at]}
    casts |= {rests[rest]: f"coalesce({quoted[rests[rest]]}, {rest}::{final[rests[rest]]})" for rest in used_rests}
    if casts:
        changes = ", ".join(f"ALTER COLUMN {quoted[at]} TYPE {final[at]} USING {cast}" for at, cast in casts.items())
        _cast_columns(session, sql, changes, {frame.columns[at]: cast for at, cast in casts.items()})
    if rests:
        session.execute(f"ALTER TABLE {sql} {', '.join(f'DROP COLUMN {rest}' for rest in rests)}")
    session.analyze(table, rows)
    return table


def lands_as_it_is(frame: Frame, columns: Sequence[Column]) -> bool:
    """Tell whether columns of these types take the frame's bytes, with no cast."""
    pairs = zip(frame.columns, columns, strict=True)
    return all(_landing(frame.schema.field(old.name).type, new.type.name)[1] == new.type.name for old, new in pairs)


def copy_into(
    session: PostgresBaseSession, table: Relation, columns: Sequence[Column], frame: Frame
) -> tuple[int, Frame | None]:
    """Append a frame that `lands_as_it_is`. Return the row count, and what is left from the first infinite date on."""
    pairs = zip(frame.columns, columns, strict=True)
    schema = pa.schema((new.name, _landing(frame.schema.field(old.name).type, new.type.name)[0]) for old, new in pairs)
    rests = {rest_name(position) for position in range(len(columns))} & set(frame.schema.names)
    left: list[pa.RecordBatch] = []

    def ordinary() -> Iterator[pa.RecordBatch]:
        for batch in frame.batches:
            if any(batch[rest].null_count < len(batch) for rest in rests):
                left.append(batch)
                return
            yield batch

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        session.backend.raise_if_cancelled()
        arrays = [cast_exactly(batch, column, wire) for column, wire in zip(frame.columns, schema.types, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    rows = _send(session, table, schema, map(convert, ordinary()))
    return rows, replace(frame, batches=chain(left, frame.batches)) if left else None


def _send(session: PostgresBaseSession, table: Relation, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> int:
    pieces = (batch.slice(start, _SENT_ROWS) for batch in batches for start in range(0, len(batch), _SENT_ROWS))
    with Frame([], "", schema, pieces).reading() as reader:
        return session.link.ingest(table, reader)


def _final_type(session: PostgresBaseSession, column: Column, dialect: str) -> str:
    kind = column.type
    if dialect != "postgres":
        return type_name(kind)
    # An enum or a domain of the other database may be missing here.
    known = (kind.element or kind).family is not Family.OTHER
    return (
        kind.name if known or session.value(f"SELECT to_regtype({session.literal(kind.name)}) IS NOT NULL") else "text"
    )


def _landing(wire: pa.DataType, final: str) -> tuple[pa.DataType, str]:
    """Return the Arrow type to send and the column type that takes its bytes."""
    kind = shared_type(final)
    if is_text(wire):
        return pa.string(), final if kind.family is Family.TEXT or final == "json" else "text"
    if kind.element:
        item, item_name = _landing(wire.value_type, kind.element.name)
        # An array's bytes name its element type, and the driver names text for all strings.
        return pa.list_(item), "text[]" if is_text(item) else f"{item_name}[]"
    if kind.family is Family.DECIMAL:
        return pa.decimal128(kind.size, kind.scale), final
    forms = (form for name, form in _BINARY_FORMS.items() if shared_type(name).family is kind.family)
    return _BINARY_FORMS.get(final) or next(forms), final


def _cast_columns(session: PostgresBaseSession, table: str, changes: str, casts: dict[Column, str]) -> None:
    try:
        with session.attempt():
            session.execute(_TEXT_FORMS)
            session.execute(f"ALTER TABLE {table} {changes}")
    except DatabaseError:
        # The server does not say which column it was.
        for column, cast in casts.items():
            try:
                session.execute(f"SELECT count({cast}) FROM {table}")
            except DatabaseError as error:
                raise cannot_hold(column, error) from None
        raise
