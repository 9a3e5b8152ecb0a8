"""The graph as a Teal project that uses variables, macros, hooks, seeds and a source. All but the last grow with it."""

from dataclasses import replace

import yaml

from benchmarks.generator import teal
from benchmarks.generator.dag import Model
from benchmarks.generator.layout import Files
from benchmarks.generator.unit_tests import unit_test

SOURCE = "app.blocked"
_MODELS_EACH = 10  # to a macro, and to a model with a hook
_PROFILE_KEYS = f"vars: {{first_id: 0}}\nsources: [{{name: {SOURCE}, columns: [{{name: id, tests: [unique]}}]}}]\n"
_HOOK = "    in_env: true\n    after: select count(*) from {{ this() }}\n"


def files(models: list[Model], first_id: int = 0) -> Files:
    """Every model reads the variable `first_id`, so another value changes them all."""
    groups = range(-(-len(models) // _MODELS_EACH))
    featured = [_featured(model, number, number % len(groups)) for number, model in enumerate(models)]
    yield from teal.files(featured, _PROFILE_KEYS.replace("first_id: 0", f"first_id: {first_id}"))
    for group in groups:
        yield (
            f"assets/macros/rounded_{group}.sql",
            f"{{% macro rounded_{group}(x) %}}round({{{{ x }}}}){{% endmacro %}}\n",
        )
        yield f"assets/seeds/staging/groups_{group}.csv", "grp,name\n" + "".join(f"{n},g{n}\n" for n in range(97))
    tests = [unit_test(number, model) for number, model in enumerate(models) if model.upstreams]
    yield "assets/unit_tests/all.yaml", yaml.safe_dump(tests)


def _featured(model: Model, number: int, group: int) -> Model:
    amount, condition = f'{{{{ rounded_{group}("amount") }}}}', 'id >= {{ Var("first_id") }}'
    if not model.upstreams:
        condition += f" and grp in (select grp from {teal.ref(f'staging.groups_{group}')})"
        condition += f' and id not in (select id from {{{{ Source("{SOURCE}") }}}})'
    columns = f"id, grp, {_literal(amount)} as amount, ts, label"
    query = f"select {columns} from (\n{model.query}\n) as q where {_literal(condition)}"
    return replace(model, query=query, profile="" if number % _MODELS_EACH else _HOOK)


def _literal(text: str) -> str:
    """A model's query is a format string."""
    return text.replace("{", "{{").replace("}", "}}")
