"""Values and types survive a transfer exactly, or the model fails and names the column."""

import random
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from workspace import ref


def integer(low, high):
    return lambda rng: rng.choice([low, high, 0, rng.randint(low, high)])


def decimal(digits, scale):
    whole = integer(1 - 10**digits, 10**digits - 1)
    return lambda rng: f"{Decimal(f'{whole(rng) // 10 ** rng.randrange(digits - 1)}e-{scale}'):f}"


def either(*edges, usual):
    return lambda rng: rng.choice(edges) if rng.random() < 0.3 else usual(rng)


def text(rng):
    return "".join(rng.choices("ab ,'\"\\\n\t{}[]é😀", k=rng.randrange(6))) if rng.random() < 0.9 else "NULL"


def moment(rng):
    return datetime.min + timedelta(days=1, microseconds=rng.randrange(3 * 10**17))


def interval(rng):
    return f"{rng.randint(-999, 999)} months {rng.randint(-99, 99)} days {integer(-(10**18), 10**18)(rng)} microseconds"


INFINITIES = ("infinity", "-infinity")
SHARED = {
    "boolean": lambda rng: rng.random() < 0.5,
    "smallint": integer(-(2**15), 2**15 - 1),
    "integer": integer(-(2**31), 2**31 - 1),
    "bigint": integer(-(2**63), 2**63 - 1),
    "real": either("NaN", *INFINITIES, "1e-40", usual=lambda rng: rng.uniform(-1e30, 1e30)),
    "double precision": either(
        "NaN", *INFINITIES, "5e-324", usual=lambda rng: rng.random() * 10 ** rng.randint(-99, 99)
    ),
    "decimal(4, 1)": decimal(4, 1),
    "decimal(18, 4)": decimal(18, 4),
    "decimal(38, 10)": decimal(38, 10),
    "decimal(38, 0)": decimal(38, 0),
    "decimal(38, 37)": decimal(38, 37),
    "text": text,
    "date": either(*INFINITIES, "200000-01-01", usual=lambda rng: date.fromordinal(rng.randint(1, 3_000_000))),
    "time": either("24:00:00", usual=lambda rng: moment(rng).time()),
    "timetz": lambda rng: f"{moment(rng).time()}{rng.choice(['+00', '-03:30', '+14'])}",
    "timestamp": either(*INFINITIES, "200000-01-01", usual=moment),
    "timestamptz": either(*INFINITIES, usual=lambda rng: f"{moment(rng)}+02"),
    "interval": interval,
    "uuid": lambda rng: uuid.UUID(int=rng.getrandbits(128)),
    "json": lambda rng: rng.choice(['{"b": 1.10,  "a": [null]}', "null", '"é"', "12345678901234567890123"]),
}
ONLY = {
    "duckdb": {
        "tinyint": integer(-128, 127),
        "utinyint": integer(0, 255),
        "usmallint": integer(0, 2**16 - 1),
        "uinteger": integer(0, 2**32 - 1),
        "ubigint": integer(0, 2**64 - 1),
        "hugeint": integer(1 - 10**38, 10**38 - 1),
        "blob": lambda rng: "".join(f"\\x{byte:02x}" for byte in rng.randbytes(rng.randrange(4))),
        "bit": lambda rng: f"{rng.getrandbits(11):b}",
        "timestamp_s": lambda rng: moment(rng).replace(microsecond=0),
        "timestamp_ns": either(*INFINITIES, usual=lambda rng: moment(rng).replace(year=2001, day=1)),
        "enum('a', 'b')": lambda rng: rng.choice("ab"),
    },
    "postgres": {
        "numeric": lambda rng: decimal(15, rng.randrange(12))(rng),
        "numeric(60, 2)": decimal(30, 2),
        "money": decimal(10, 2),
        "varchar(8)": text,
        "char(8)": text,
        "bytea": lambda rng: "\\x" + rng.randbytes(rng.randrange(4)).hex(),
        "varbit": lambda rng: f"{rng.getrandbits(11):b}",
        "jsonb": SHARED["json"],
        "inet": lambda rng: f"127.0.0.{rng.randrange(256)}",
        "int4range": lambda rng: f"[1,{rng.randint(1, 9)})",
        "xml": lambda rng: "<a>é</a>",
    },
}


def generated_table(rng, types):
    def value(kind):
        if rng.random() < 0.15:
            return f"cast(null as {kind})"
        if kind.endswith("[]"):
            return f"cast(array[{', '.join(value(kind[:-2]) for _ in range(rng.randrange(3)))}] as {kind})"
        literal = str(types[kind](rng)).replace("'", "''")
        return f"cast('{literal}' as {kind})"

    kinds = [*types, *(f"{kind}[]" for kind in types if kind != "timestamp_ns")]
    rows = [f"({row}, {', '.join(map(value, kinds))})" for row in range(25)]
    names = ", ".join(f"c{position}" for position in range(len(kinds)))
    return kinds, f"select * from (values {', '.join(rows)}) as t(id, {names})"


@pytest.mark.parametrize("seed", [1, 2])
def test_generated_tables_go_there_and_back(pair, seed):
    kinds, query = generated_table(random.Random(seed), SHARED | ONLY[pair.connections["default"]["type"]])
    pair.sql(f"create table generated_rows as {query}")
    pair.model("s.a", "select * from generated_rows")
    pair.model("t.there", f"select * from {ref('s.a')}", connection="other")
    pair.model("u.back", f"select * from {ref('t.there')}")
    pair.run()

    def both(position, kind):
        # A bare numeric comes back with one scale for all its values.
        shown = "{}" if kind.startswith("numeric") else "cast({} as text)"
        return ", ".join(shown.format(f"cast({side}.c{position} as {kind})") for side in "ab")

    rows = pair.sql(f"select {', '.join(map(both, range(len(kinds)), kinds))} from s.a a join u.back b using (id)")
    assert len(rows) == 25
    for row in rows:
        assert dict(zip(kinds, row[1::2], strict=True)) == dict(zip(kinds, row[::2], strict=True))
    types = "select data_type, numeric_scale from information_schema.columns where table_name = '{}'"
    types += " order by ordinal_position"
    assert pair.sql(types.format("back"))[: len(SHARED) + 1] == pair.sql(types.format("a"))[: len(SHARED) + 1]


def send(workspace_on, route, expression, status=0):
    workspace = workspace_on(*route.split())
    workspace.model("s.a", f"select 1 as fine, {expression} as tricky", "view")
    workspace.model("t.b", f"select * from {ref('s.a')}", connection="other")
    return workspace, workspace.run(status=status)


@pytest.mark.parametrize(
    ("route", "expression", "expected"),
    [
        ("duckdb postgres", "18446744073709551615::ubigint", "18446744073709551615"),
        ("duckdb postgres", f"{2**127 - 1}::hugeint", str(2**127 - 1)),
        (
            "duckdb postgres",
            "{'d': 12345678901234567.891, 'm': map {'k': [1]}}",
            '{"d": 12345678901234567.891, "m": {"k": [1]}}',
        ),
        ("duckdb postgres", "[[1], [2, null]]", "[[1], [2, null]]"),
        ("duckdb postgres", "date '0044-03-15 (BC)'", "0044-03-15 BC"),
        ("duckdb postgres", "interval '-1 month 3 days'", "-1 mons +3 days"),
        ("duckdb postgres", "null", None),
        ("duckdb duckdb", "{'t': timetz '01:02:03+04', 's': 'a,''b'}", "{'t': '01:02:03+04', 's': 'a,\\'b'}"),
        ("duckdb duckdb", "timestamp_ns '2020-01-01 00:00:00.000000001'", "2020-01-01 00:00:00.000000001"),
        ("postgres duckdb", "array[[1, 2], [3, 4]]", "[[1,2],[3,4]]"),
        ("postgres duckdb", "12.34::money", "12.34"),
        ("postgres duckdb", "1 / 3.0", "0.33333333333333333333"),
        ("postgres duckdb", "date '0044-03-15 BC'", "0044-03-15 (BC)"),
        ("postgres postgres", "'NaN'::numeric", "NaN"),
        ("postgres postgres", "'[0:1][1:1]={{'{'}}{1},{2}}'::int[]", "[0:1][1:1]={{1},{2}}"),
    ],
)
def test_a_tricky_value_arrives(workspace_on, route, expression, expected):
    workspace, _ = send(workspace_on, route, expression)
    assert workspace.sql("select cast(tricky as text) from t.b", "other") == [(expected,)]


@pytest.mark.parametrize(
    ("route", "expression"),
    [
        ("duckdb postgres", "'a' || chr(0)"),
        ("duckdb postgres", "timestamp_ns '2020-01-01 00:00:00.000000001'"),
        ("duckdb postgres", "date '9000-01-01 (BC)'"),
        ("duckdb postgres", "{'x': 'nan'::double}"),
        ("postgres duckdb", "'NaN'::numeric"),
        ("postgres duckdb", "array['NaN'::numeric]"),
        ("postgres duckdb", "1e40"),
        ("postgres duckdb", "1e20 + 1e-20"),
        ("postgres duckdb", "timestamp '294276-01-01'"),
        ("postgres duckdb", '1 as "Tricky", 2'),
    ],
)
def test_a_value_that_the_target_cannot_hold_names_its_column(workspace_on, route, expression):
    workspace, output = send(workspace_on, route, expression, status=1)
    assert "column 'tricky'" in output or "column tricky" in output
    assert workspace.tables("t", "other") == {}


def test_an_incremental_takes_bare_numerics_of_growing_scale(workspace_on):
    workspace = workspace_on("postgres", "duckdb")
    workspace.model("t.b", f"select * from {ref('s.a')}", "incremental", connection="other")
    for value in ("1.5", "2.125", "3"):
        workspace.model("s.a", f"select {value}::numeric as x")
        workspace.run()
    assert workspace.column("t.b", "other") == [Decimal("1.5"), Decimal("2.125"), 3]
