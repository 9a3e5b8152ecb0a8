"""Dagster's names for a project's parts."""

from __future__ import annotations

import hashlib
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import in_env
from teal_dagster.project.triggers import Trigger

#: On each of our steps: `cores` from config.yaml, or 0.
CORES_TAG = "teal/cores"
#: On a model's step: the key of its run resource, a space, and the model's name.
MODEL_TAG = "teal/model"
PYTHON_TAG = "teal/python"
TASK_NAME_TAG = "teal/task_name"
_RESERVED = "context conf config meta arg_dict dict input_arg_dict output_arg_dict int str float bool input output type"
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_]")


def plain(text: str) -> str:
    """Keep to the characters that Dagster allows in a name."""
    return _NOT_IN_NAMES.sub("_", text)


def job_name(*parts: str) -> str:
    name = "_".join(map(plain, parts))
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED.split() else name


def identifier(*parts: str) -> str:
    """Join parts into a valid name that no other parts give."""
    name = "__".join(map(plain, parts))
    if name.split("__") != list(parts):
        name += "_" + hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
    return name


@dataclass(frozen=True)
class Names:
    project: Project
    prefix: Sequence[str] = ()

    @cached_property
    def job(self) -> str:
        return in_env(job_name(*self.prefix, self.project.name), self.project.env)

    @property
    def tests_job(self) -> str:
        return f"{self.job}_tests"

    def trigger(self, entry: Trigger) -> str:
        return in_env(job_name(*self.prefix, entry.name), self.project.env)

    def trigger_job(self, entry: Trigger) -> str:
        return f"{self.job}_on_{plain(entry.name)}"

    @cached_property
    def run_resource(self) -> str:
        return "_".join(["teal", *map(plain, self.prefix)])

    def io_manager(self, connection: str) -> str:
        return f"{self.run_resource}_io_{identifier(connection)}"

    def duckdb_resource(self, connection: str) -> str:
        return f"{self.run_resource}_duckdb_{identifier(connection)}"

    def model_step(self, name: str) -> str:
        model = self.project.models[name]
        return identifier(*self.prefix, *(() if model.is_built else ("source",)), model.stage, model.table)

    def check_step(self, check: Check) -> str:
        step = self.model_step(check.model)
        return step if check.blocking else f"{step}__{self.check(check)}"

    def check(self, check: Check) -> str:
        return identifier(
            *(check.name.removeprefix(f"{check.model}.") if not isinstance(check, SqlCheck) else check.name).split(".")
        )
