"""The schema of a unit test. A file in `assets/unit_tests/` is a list of them."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from teal_dagster.project.sections import Section
from teal_dagster.project.variables import NamedValues

UNIT_TESTS = "assets/unit_tests"
#: In `given`, the model's own stored rows.
THIS = "this"


def _rows(value: Any) -> Any:
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(row, dict) for row in value)):
        return value
    raise ValueError("Rows are a list such as [{id: 1}, {id: 2}], CSV text or a query. For no rows, write [].")


#: Mappings, or else CSV text or a query.
Rows = Annotated[list[dict[str, Any]] | str, BeforeValidator(_rows)]


class UnitTest(Section):
    name: str
    model: str
    description: str = ""
    given: dict[str, Rows] = Field(default_factory=dict)
    expect: Rows = Field(default_factory=list)
    vars: NamedValues = Field(default_factory=dict)
    #: Environment variables, for `ENV`.
    env: dict[str, str | None] = Field(default_factory=dict)
    partition: str = ""
    now: datetime | None = None

    @field_validator("now", mode="before")
    @classmethod
    def _is_a_moment(cls, text: object) -> datetime:
        try:
            return datetime.fromisoformat(str(text))
        except ValueError:
            raise ValueError(f"'now' must be a time such as 2024-01-31 12:00:00, not '{text}'.") from None
