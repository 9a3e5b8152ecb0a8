"""SQL that runs before and after a model's rows are written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from teal_dagster.errors import Place
from teal_dagster.templates import Template


@dataclass(frozen=True)
class Hook:
    when: Literal["before", "after"]
    place: Place
    template: Template
