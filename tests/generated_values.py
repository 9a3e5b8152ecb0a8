"""Random values of each column type, with its edge cases."""

import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal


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
