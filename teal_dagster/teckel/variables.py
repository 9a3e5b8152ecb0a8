"""`${NAME}` and `${NAME:default}`. A variable's value goes in after parsing, so that it cannot change the YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from teal_dagster.errors import Place
from teal_dagster.project.findings import Findings
from teal_dagster.project.yaml_text import Block, Items, parse_yaml
from teal_dagster.secrets import remember_if_secret

_VARIABLE = re.compile(r"\$\$|\$\{([\w.]+)(?::([^}]*))?\}")
_STAND_IN = re.compile(r"teckelvariable(\d+)x")


def parse_with_variables(text: str, file: str, given: Mapping[str, str], findings: Findings) -> Block:
    found: list[tuple[str, str | None, Place]] = []

    def stand_in(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "$"
        value = given.get(name, os.environ.get(name))
        remember_if_secret(name, value or default or "")
        if value is None and default is not None:
            return default
        found.append((name, value, Place(file, text.count("\n", 0, match.start()) + 1)))
        return f"teckelvariable{len(found) - 1}x"

    def fill(node: Any, in_sql: bool) -> Any:
        def value_of(match: re.Match[str]) -> str:
            name, value, place = found[int(match[1])]
            if value is None:
                findings.error(
                    place, f"E-VAR-001: The variable {name} is not set. Set it, or write ${{{name}:default}}."
                )
            # Inside a string of an expression it stays inside it.
            quoted = in_sql and node.count("'", 0, match.start()) % 2
            return (value or "").replace("'", "''") if quoted else value or ""

        if isinstance(node, Block):
            node.update({key: fill(value, in_sql or key == "transformation") for key, value in node.items()})
        elif isinstance(node, Items):
            node[:] = [fill(item, in_sql) for item in node]
        elif isinstance(node, str) and found:
            return type(node)(_STAND_IN.sub(value_of, node))
        return node

    block: Block = fill(parse_yaml(_VARIABLE.sub(stand_in, text), file), False)
    return block
