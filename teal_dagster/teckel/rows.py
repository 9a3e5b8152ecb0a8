"""Transformations that choose or order rows."""

from __future__ import annotations

from teal_dagster.datafiles.sql import quote
from teal_dagster.teckel.step import Step, listed

_POSITION = "_teal_position"


def unchanged(step: Step) -> str:
    if "hints" not in step.fields:
        step.fields.number("numPartitions", 1)
    return f"SELECT * FROM {step.source}"


def where(step: Step) -> str:
    return f"SELECT * FROM {step.source} WHERE {step.condition('filter')}"


def split(step: Step) -> str:
    passing = step.name == step.fields.name("pass")
    return f"SELECT * FROM {step.source} WHERE {step.condition('condition')} IS {'' if passing else 'NOT '}TRUE"


def order_by(step: Step) -> str:
    # The last term makes the sort stable.
    return f"SELECT * FROM {step.source} ORDER BY {step.ordering('columns')}, row_number() OVER ()"


def distinct(step: Step) -> str:
    on = step.column_list("columns", optional=True)
    return f"SELECT DISTINCT {f'ON ({on}) ' if on else ''}* FROM {step.source}"


def limit(step: Step) -> str:
    return f"SELECT * FROM {step.source} LIMIT {step.fields.number('count')}"


def offset(step: Step) -> str:
    return f"SELECT * FROM {step.source} OFFSET {step.fields.number('count')}"


def _numbered(step: Step, rest: str) -> str:
    return (
        f"SELECT * EXCLUDE ({_POSITION}) FROM (SELECT *, row_number() OVER () AS {_POSITION} FROM {step.source}) {rest}"
    )


def tail(step: Step) -> str:
    return _numbered(
        step, f"QUALIFY {_POSITION} > count(*) OVER () - {step.fields.number('count')} ORDER BY {_POSITION}"
    )


def sample(step: Step) -> str:
    fields = step.fields
    if fields.flag("withReplacement", False):
        raise fields.error("withReplacement", "E-X-OP", "Sampling with replacement is not supported.")
    if ("fraction" in fields) == ("upperBound" in fields) or ("fraction" in fields and "lowerBound" in fields):
        raise fields.error("fraction", "E-REQ-001", "Give either 'fraction', or 'lowerBound' and 'upperBound'.")
    key = "fraction" if "fraction" in fields else "upperBound"
    low, high = fields.number("lowerBound", default=0, whole=False), fields.number(key, whole=False)
    if not low < high <= 1:
        raise fields.error(key, "E-X-VALUE", f"'{key}' must be over {low} and at most 1.")
    seeded = f"(hash({_POSITION}, {fields.number('seed', -(2**63), 0)}::BIGINT) >> 11) / 2 ** 53"
    draw = seeded if "seed" in fields else "random()"
    return _numbered(step, f"WHERE list_bool_and([d >= {low} AND d < {high} FOR d IN [{draw}]])")


def drop_na(step: Step) -> str:
    how = step.fields.choice("how", ("any", "all"), "any")
    least = step.fields.number("minNonNulls") if "minNonNulls" in step.fields else None
    names = step.column_names("columns", optional=True) or list(step.columns())
    present = f"list_sum([{listed(f'CAST({quote(name)} IS NOT NULL AS INTEGER)' for name in names)}])"
    if least is None:
        least = len(names) if how == "any" else 1
    return f"SELECT * FROM {step.source} WHERE {present} >= {least}"
