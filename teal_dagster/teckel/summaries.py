"""Transformations that aggregate or turn a table."""

from __future__ import annotations

from functools import partial

from teal_dagster.datafiles.sql import quote
from teal_dagster.project.yaml_text import Items
from teal_dagster.teckel.columns import is_numeric
from teal_dagster.teckel.expressions.syntax import is_aggregate, parse
from teal_dagster.teckel.expressions.values import constant_sql
from teal_dagster.teckel.fields import coded
from teal_dagster.teckel.step import Step, listed

MAX_PIVOT_VALUES = 10_000
_STATISTICS = {
    "count": "count({})",
    "mean": "avg({})",
    "stddev": "stddev_samp({})",
    "min": "min({})",
    "max": "max({})",
    **{f"{percent}%": f"quantile_cont({{}}, {percent / 100})" for percent in (25, 50, 75)},
}


def _grouped(step: Step, keys: str, grouping: str) -> str:
    return f"SELECT {listed(filter(None, (keys, step.select_list('agg'))))} FROM {step.source} GROUP BY {grouping}"


def group(step: Step) -> str:
    return _grouped(step, keys := step.column_list("by"), keys)


def rollup(step: Step) -> str:
    return _grouped(step, keys := step.column_list("by"), f"ROLLUP ({keys})")


def cube(step: Step) -> str:
    return _grouped(step, keys := step.column_list("by"), f"CUBE ({keys})")


def grouping_sets(step: Step) -> str:
    sets = []
    for names, place in step.fields.items("sets"):
        if not isinstance(names, Items):
            raise coded(place, "E-X-VALUE", "Each of 'sets' must be a list.")
        sets.append([quote(step.column_name(name, place)) for name in names])
    keys = listed(dict.fromkeys(name for names in sets for name in names))
    return _grouped(step, keys, f"GROUPING SETS ({listed(f'({listed(names)})' for names in sets)})")


def _values(step: Step, key: str) -> dict[str, str]:
    """For each value of a column, in order, its name and the condition for its rows."""
    column = quote(step.column_name(step.fields.value(key), step.fields.at(key)))
    if given := step.fields.items("values", optional=True):
        return {str(value): f"{column} = {constant_sql(str(value))}" for value, _ in given}
    text = f"CAST({column} AS VARCHAR)"
    found = step.fetch(
        f"SELECT {text} FROM {step.source} GROUP BY {column} ORDER BY {column} LIMIT {MAX_PIVOT_VALUES + 1}"
    )
    if len(found) > MAX_PIVOT_VALUES:
        raise step.fields.error(
            key, "E-X-VALUE", f"The column has over {MAX_PIVOT_VALUES:,} values to make columns of."
        )
    return {
        "null" if one is None else one or "''": f"{text} IS NOT DISTINCT FROM {constant_sql(one)}" for (one,) in found
    }


def pivot(step: Step) -> str:
    keys, aggregates = step.column_list("groupBy"), {}
    for source, place in step.fields.items("agg"):
        tree = parse(source, place)
        if not is_aggregate(tree.unalias()):
            raise coded(place, "E-AGG-001", f"'{source}' must be one aggregate function.")
        aggregates[tree.alias or source] = partial(step.translate, tree.unalias(), place)
        # Its mistakes must show even while the values are not known.
        step.translate(tree.unalias(), place)
    terms = [
        f"{filtered(f' FILTER ({condition})')} AS {quote(value if len(aggregates) == 1 else f'{value}_{name}')}"
        for value, condition in _values(step, "pivotColumn").items()
        for name, filtered in aggregates.items()
    ]
    return f"SELECT {listed([keys, *terms])} FROM {step.source} GROUP BY {keys}"


def crosstab(step: Step) -> str:
    key = quote(step.column_name(step.fields.value("col1"), step.fields.at("col1")))
    terms = [f"count(*) FILTER ({condition}) AS {quote(value)}" for value, condition in _values(step, "col2").items()]
    return f"SELECT {listed([key, *terms])} FROM {step.source} GROUP BY {key}"


def unpivot(step: Step) -> str:
    variable, value = (quote(step.fields.text(key)) for key in ("variableColumn", "valueColumn"))
    ids, values = step.column_list("ids"), step.column_list("values")
    wide = f"SELECT {ids}, {values} FROM {step.source}"
    return f"SELECT * FROM ({wide}) UNPIVOT INCLUDE NULLS ({value} FOR {variable} IN ({values}))"


def describe(step: Step) -> str:
    chosen = step.fields.items("statistics", optional=True)
    for name, place in chosen:
        if str(name) not in _STATISTICS:
            raise coded(place, "E-ENUM-001", f"A statistic is one of {listed(_STATISTICS)}, not '{name}'.")
    names = step.column_names("columns", optional=True) or [
        name for name, kind in step.columns().items() if is_numeric(kind)
    ]
    statistics = [name for name, _ in chosen] or list(_STATISTICS)
    lists = [
        f"unnest([{listed(f'CAST({_STATISTICS[one].format(quote(name))} AS DOUBLE)' for one in statistics)}]) "
        f"AS {quote(name)}"
        for name in names
    ]
    return (
        f"SELECT {listed([f'unnest([{listed(map(constant_sql, statistics))}]) AS summary', *lists])} FROM {step.source}"
    )
