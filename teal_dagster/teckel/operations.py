"""The transformations that we support, each with its label in a plan and its keys."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from teal_dagster.teckel import columns, combining, rows, summaries
from teal_dagster.teckel.step import Step


@dataclass(frozen=True)
class Operation:
    label: str
    compile: Callable[[Step], str]
    keys: tuple[str, ...]


_SET = "all byName allowMissingColumns"
_TABLE = {
    "select": ("SELECT", columns.select, "from columns"),
    "where": ("WHERE", rows.where, "from filter"),
    "group": ("GROUP BY", summaries.group, "from by agg"),
    "orderBy": ("ORDER BY", rows.order_by, "from columns"),
    "join": ("JOIN", combining.join, "left right"),
    "union": ("UNION", combining.union, f"sources {_SET}"),
    "intersect": ("INTERSECT", combining.intersect, f"sources {_SET}"),
    "except": ("EXCEPT", combining.except_, f"left right {_SET}"),
    "distinct": ("DISTINCT", rows.distinct, "from columns"),
    "limit": ("LIMIT", rows.limit, "from count"),
    "addColumns": ("ADD COLUMNS", columns.add, "from columns"),
    "dropColumns": ("DROP COLUMNS", columns.drop, "from columns"),
    "renameColumns": ("RENAME COLUMNS", columns.rename, "from mappings"),
    "castColumns": ("CAST COLUMNS", columns.cast, "from columns"),
    "window": ("WINDOW", columns.window, "from partitionBy orderBy frame functions"),
    "pivot": ("PIVOT", summaries.pivot, "from groupBy pivotColumn values agg"),
    "unpivot": ("UNPIVOT", summaries.unpivot, "from ids values variableColumn valueColumn"),
    "flatten": ("FLATTEN", columns.flatten, "from separator explodeArrays"),
    "sample": ("SAMPLE", rows.sample, "from fraction seed lowerBound upperBound withReplacement deterministicOrder"),
    "conditional": ("CONDITIONAL", columns.conditional, "from outputColumn branches otherwise"),
    "split": ("SPLIT", rows.split, "from condition pass fail"),
    "sql": ("SQL", combining.sql, "query views"),
    "rollup": ("ROLLUP", summaries.rollup, "from by agg"),
    "cube": ("CUBE", summaries.cube, "from by agg"),
    "scd2": (
        "SCD2",
        combining.scd2,
        "current incoming keyColumns trackColumns startDateColumn endDateColumn currentFlagColumn",
    ),
    "schemaEnforce": ("SCHEMA ENFORCE", columns.enforce, "from mode columns"),
    "repartition": ("REPARTITION", rows.unchanged, "from numPartitions columns"),
    "coalesce": ("COALESCE", rows.unchanged, "from numPartitions"),
    "offset": ("OFFSET", rows.offset, "from count"),
    "tail": ("TAIL", rows.tail, "from count"),
    "fillNa": ("FILL NA", columns.fill_na, "from columns value values"),
    "dropNa": ("DROP NA", rows.drop_na, "from columns how minNonNulls"),
    "replace": ("REPLACE", columns.replace, "from columns mappings"),
    "merge": ("MERGE", combining.merge, "target source on whenMatched whenNotMatched whenNotMatchedBySource"),
    "parse": ("PARSE", columns.parse, "from column format schema"),
    "asOfJoin": (
        "AS OF JOIN",
        combining.as_of_join,
        "left right leftAsOf rightAsOf on type direction tolerance allowExactMatches",
    ),
    "groupingSets": ("GROUPING SETS", summaries.grouping_sets, "from sets agg"),
    "describe": ("DESCRIBE", summaries.describe, "from columns statistics"),
    "crosstab": ("CROSSTAB", summaries.crosstab, "from col1 col2"),
    "hint": ("HINT", rows.unchanged, "from hints"),
}
OPERATIONS = {key: Operation(label, compile, tuple(keys.split())) for key, (label, compile, keys) in _TABLE.items()}
REFUSED = {
    "enrich": "it calls an HTTP API, so write a Python asset",
    "custom": "it calls code, so write a Python asset",
    "assertion": "it is a check and no query, so write a test",
    "lateralJoin": "an asset cannot depend on another's row, so write 'sql' with LATERAL",
    "transpose": "it makes a column of each row, so write 'unpivot' and 'pivot'",
}
