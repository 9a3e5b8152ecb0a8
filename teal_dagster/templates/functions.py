"""The names that every template has."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any

from jinja2.sandbox import MAX_RANGE
from jinja2.utils import Cycler, Joiner, Namespace

from teal_dagster.errors import did_you_mean
from teal_dagster.templates.output import is_launched, tracked
from teal_dagster.templates.state import current
from teal_dagster.templates.text import LaunchedStr, Refusal, as_text, copied, launched

UNKNOWN_REF = (
    "The argument of Ref must be known when the project loads, so it cannot come from Var, Args, ENV or Input."
    ' Write it out, as in Ref("stage.model").'
)


#: Before a source's name, it gives the name by which the project knows it.
SOURCE_PREFIX = "source:"


def _ref(name: Any, since: Any = None) -> str:
    """The survey has noted `since`, which makes the name that of a copy."""
    rendering = current.get()
    if as_text(name) not in rendering.refs:  # or the model would read something that it does not wait for
        raise Refusal(UNKNOWN_REF)
    return rendering.values.ref(as_text(name))


def _source(name: Any, since: Any = None) -> str:
    return _ref(SOURCE_PREFIX + as_text(name))


def _env(name: Any, default: Any = "") -> Any:
    rendering = current.get()
    rendering.has_read_env = True
    value = os.environ.get(as_text(name)) or default
    if value is not None:
        rendering.values.on_env(as_text(name), as_text(value))
    return launched(value) if is_launched(name) else value


def unknown_variable(name: str, declared: Collection[str]) -> str:
    hint = did_you_mean(name, declared, "Declare it under 'vars' in profile.yaml.")
    return f"No variable is named '{name}'.{hint}"


def _var(name: Any) -> Any:
    rendering, key = current.get(), as_text(name)
    if key not in rendering.variables:
        # A computed name may be a secret.
        raise Refusal(unknown_variable("..." if rendering.has_read_env else key, rendering.variables))
    if key in rendering.values.variables:
        return launched(rendering.values.variables[key])
    return (launched if is_launched(name) else copied)(rendering.variables[key])


def _range(*bounds: int) -> range:
    if (numbers := range(*bounds))[MAX_RANGE:]:
        raise Refusal(f"A range holds at most {MAX_RANGE:,} numbers. Make them in SQL.")
    return numbers


def _input() -> object:
    rendering = current.get()
    if rendering.input is None:
        rendering.input = {} if rendering.values.input is None else launched(rendering.values.input)
    return rendering.input


def _partition() -> tuple[str, str]:
    if partition := current.get().values.partition:
        return partition
    raise Refusal("PartitionStart and PartitionEnd exist only in a partitioned model. Add partition_by to its profile.")


# These work with or without parentheses.
WITHOUT_ARGUMENTS: dict[str, Callable[[], object]] = {
    "this": lambda: current.get().values.this,
    "IsIncremental": lambda: current.get().values.is_incremental(),
    "ModelFields": lambda: current.get().values.model_fields(),
    "TaskID": lambda: LaunchedStr(current.get().values.task_id),
    "InstanceName": lambda: LaunchedStr(current.get().values.task_id),
    "TaskUUID": lambda: current.get().values.task_uuid,
    "InstanceUUID": lambda: current.get().values.instance_uuid,
    "Input": _input,
    "Args": lambda: copied(current.get().values.args),
    "Env": lambda: current.get().values.env,
    "PartitionStart": lambda: _partition()[0],
    "PartitionEnd": lambda: _partition()[1],
}
OURS: dict[str, Callable[..., object]] = {**WITHOUT_ARGUMENTS, "Ref": _ref, "Source": _source, "ENV": _env, "Var": _var}
#: For a template that has these names and does not define them.
_OWN_MACRO = "Write the SQL itself, or a macro in assets/macros/, which is called with no prefix."
DBT_NAMES = {
    "ref": 'Write Ref("stage.model").',
    "source": 'Write Source("schema.table").',
    "var": 'Write Var("name"), and give its default under `vars` in profile.yaml.',
    "config": 'Write the keys, such as `materialization: view`, between {{ define "profile.yaml" }} and {{ end }}.',
    "is_incremental": "Write IsIncremental().",
    "env_var": 'Write ENV("NAME", "default").',
    "target": "Write Env for the environment's name, or use a variable.",
    "adapter": "Write the SQL for this model's database.",
    "return": "A macro gives the text that it prints.",
    "run_query": "A template cannot query the database. Use a subquery, or write the model in Python.",
    "dbt": f"Its built-in macros do not exist here. {_OWN_MACRO}",
    "dbt_utils": f"There are no packages. {_OWN_MACRO}",
}
GLOBALS: dict[str, Callable[..., object]] = {
    **OURS,
    "range": tracked("range", _range),
    "dict": dict,
    "namespace": Namespace,
    "cycler": Cycler,
    "joiner": Joiner,
}
