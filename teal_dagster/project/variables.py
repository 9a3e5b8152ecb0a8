"""The values of `vars` and `args`, and what a launcher puts in place of a variable's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator

from teal_dagster.errors import ProjectError, UsageError
from teal_dagster.project.yaml_text import Quoted, parse_yaml
from teal_dagster.templates.functions import unknown_variable
from teal_dagster.templates.text import WrittenFloat

_TRUTHS = {"true": True, "false": False}
# With a leading zero it is a code, such as 01234.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?")


def typed(value: Any) -> Any:
    """Return parsed YAML as plain values. Text without quotes is a number or a boolean if it looks like one."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, Quoted):
        return str(value)
    if not isinstance(value, str):
        return value
    if number := _NUMBER.fullmatch(value):
        return WrittenFloat.of(value) if number[1] else int(value)
    return _TRUTHS.get(value.lower(), value)


NamedValues = Annotated[dict[str, Any], BeforeValidator(typed)]


def overrides(declared: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    """Return a launcher's values, each with the type of the declared one.

    Raises:
        UsageError: For a name that is not declared, or a value that cannot stand in for the declared one.
    """
    for name in given:
        if name not in declared:
            raise UsageError(unknown_variable(str(name), declared))
    return {name: _like(declared[name], name, _as_text(value)) for name, value in given.items()}


def _as_text(value: object) -> str:
    if isinstance(value, WrittenFloat):
        return value.text
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _like(declared: object, name: str, text: str) -> object:
    if isinstance(declared, bool):
        # Any other text would count as true.
        if text.lower() not in _TRUTHS:
            raise UsageError(f"The variable '{name}' must be true or false.")
        return typed(text)
    if isinstance(declared, int | float):
        return text if text.lower() in _TRUTHS else typed(text)
    if not isinstance(declared, list | dict):
        return text
    with suppress(ProjectError):
        block = parse_yaml(f"value: {text}", name)
        if len(block) == 1 and isinstance(block["value"], type(declared)):
            return typed(block["value"])
    form = "a list, such as [a, b]" if isinstance(declared, list) else "a mapping, such as {a: 1}"
    raise UsageError(f"The variable '{name}' must be {form}.")
