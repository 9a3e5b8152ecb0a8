"""Seeded rows of 8 mixed columns, from SQL that gives the same values on DuckDB and on PostgreSQL."""

_PRIME = 2_147_483_647
_LINES_PER_ORDER = 8

KEY = {
    "order_id": f"cast((i - i % {_LINES_PER_ORDER}) / {_LINES_PER_ORDER} as bigint) + 5000000000",
    "line": f"cast(i % {_LINES_PER_ORDER} as integer)",
}
# Each column's type and expression.
VALUES = {
    "weight": ("double precision", "cast(noise as double precision) / 7919"),
    "amount": ("decimal(18, 4)", "(noise - 1000000000) * 0.0001"),
    "note": ("text", "substr(md5(cast(noise as text)), 1, cast(8 + noise % 24 as integer))"),
    "is_paid": ("boolean", "noise % 3 = 0"),
    "due_on": ("date", "date '2020-01-01' + cast(noise % 2000 as integer)"),
    "placed_at": (
        "timestamp",
        "date '2024-01-01' + noise % 30000000 * interval '1 s' + noise % 999983 * interval '1 us'",
    ),
}


def numbers(first: int, count: int, step: int = 1) -> str:
    return f"select cast({first} + n * {step} as bigint) as i from generate_series(0::bigint, {count - 1}) as s(n)"


def rows(row_numbers: str, seed: int) -> str:
    """A row's key depends on its number alone, and its values on the seed too. One value in 19 is NULL."""
    scrambled = f"((i * 48271 + {seed * 1_000_003 % _PRIME}) % {_PRIME})"
    columns = [f"{sql} as {name}" for name, sql in KEY.items()]
    for n, (name, (kind, sql)) in enumerate(VALUES.items()):
        # The cast is outside, because PostgreSQL's CASE drops a decimal's precision.
        columns.append(f"cast(case when noise % 19 <> {n} then {sql} end as {kind}) as {name}")
    noisy = f"select i, {scrambled} * {scrambled} % {_PRIME} as noise from ({row_numbers}) as numbers"
    return f"select {', '.join(columns)} from ({noisy}) as noisy"
