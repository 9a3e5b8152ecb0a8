"""The graph and its queries. Every model has the columns id (unique), grp, amount, ts and label."""

import random
from collections.abc import Callable
from dataclasses import dataclass

SHAPES = ("layered", "chain", "fan", "wide", "tested")
WIDE_COLUMNS, TESTS_EACH = 500, 10
STAGES = ("staging", "dds", "mart")


@dataclass(frozen=True)
class Model:
    name: str  # stage.table
    kind: str  # table, view or incremental
    query: str  # {0}, {1} and {2} stand for the upstreams
    upstreams: tuple[str, ...]
    test: str | None  # stage.test_name
    copies_of_test: int = 1
    profile: str = ""  # more lines for its Teal profile

    @property
    def tests(self) -> list[str]:
        return [self.test + (f"_{n}" if n else "") for n in range(self.copies_of_test)] if self.test else []

    def sql(self, ref: Callable[[str], str], incremental_filter: str = "") -> str:
        query = self.query.format(*map(ref, self.upstreams))
        if self.kind == "incremental":
            return f"select id, grp, amount, ts, label from (\n{query}\n) as s\n{incremental_filter}"
        return query + "\n"


def staging_query(rng: random.Random, rows: int) -> str:
    a, b, c = (rng.randrange(1, 97) for _ in range(3))
    return (
        f"select i as id, i * {a} % 97 as grp, (i * {b} + {c}) % 10007 as amount,\n"
        f"  timestamp '2024-01-01' + i * interval '1 second' as ts, 'label_' || (i * {c} % 1000) as label\n"
        f"from generate_series(cast(0 as bigint), {rows - 1}) as t(i)"
    )


def derived_query(shape: str, upstreams: int) -> str:
    """Join the upstreams one-to-one or many-to-one, so that row counts never grow."""
    total = " + ".join(f"u{i}.amount" for i in range(upstreams))
    source = "from {0} as u0"
    for i in range(1, upstreams):
        if shape == "aggregate":
            grouped = f"(select grp, sum(amount) as amount from {{{i}}} group by grp)"
            source += f"\njoin {grouped} as u{i} on u{i}.grp = u0.grp"
        else:
            source += f"\njoin {{{i}}} as u{i} on u{i}.id = u0.id"
    if shape == "rollup":
        return (
            f"select u0.grp as id, u0.grp, cast(sum({total}) as bigint) as amount,\n"
            f"  max(u0.ts) as ts, min(u0.label) as label\n{source}\ngroup by u0.grp"
        )
    if shape == "window":
        total = f"sum({total}) over (partition by u0.grp order by u0.id)"
    amount = f"cast(({total}) % 10007 as bigint) as amount"
    return f"select u0.id, u0.grp, {amount}, u0.ts, u0.label\n{source}"


def build_dag(count: int, rows: int, seed: int) -> list[Model]:
    """Return models in topological order: a quarter staging, half dds, a quarter mart."""
    rng, edge = random.Random(seed), max(1, count // 4)
    names: list[str] = []
    models: list[Model] = []
    for i in range(count):
        if i < edge:
            name, kind, upstreams, query = f"staging.stg_{i:04}", "table", [], staging_query(rng, rows)
        else:
            if i < count - edge:
                name, kind = f"dds.dds_{i:04}", "incremental" if (i - edge) % 10 == 1 else "table"
                pool, shape = names, rng.choice(("join", "aggregate", "window"))
            else:
                name, kind = f"mart.mart_{i:04}", "view" if i % 2 else "table"
                pool, shape = names[edge : count - edge], "rollup"
            upstreams = rng.sample(pool, min(len(pool), rng.randint(1, 3)))
            query = derived_query(shape, len(upstreams))
        test = name.replace(".", ".test_") if i % 2 == 0 else None
        names.append(name)
        models.append(Model(name, kind, query, tuple(upstreams), test))
    return models


def build_shape(shape: str, count: int, rows: int, seed: int) -> list[Model]:
    """Return the layered graph, or one that strains a single thing."""
    if shape == "layered":
        return build_dag(count, rows, seed)
    rng = random.Random(seed)
    first = staging_query(rng, rows)
    if shape == "wide":
        first = f"select q.*, {', '.join(f'amount + {n} as c{n}' for n in range(WIDE_COLUMNS - 5))} from ({first}) as q"
    models = [Model("staging.first", "table", first, (), None)]
    for i in range(1, count):
        upstream = models[0 if shape in ("fan", "tested") else -1].name
        query = "select * from {0} as u0" if shape == "wide" else derived_query(rng.choice(("join", "window")), 1)
        tests = 1 if shape != "tested" else TESTS_EACH
        models.append(Model(f"dds.dds_{i:04}", "table", query, (upstream,), f"dds.test_{i:04}", tests))
    return models


def key_test(relation: str) -> str:
    return f"select id, count(*) as n from {relation} group by id having count(*) > 1 or id is null"


def new_rows(this: str) -> str:
    return f"where id > (select coalesce(max(id), -1) from {this})"
