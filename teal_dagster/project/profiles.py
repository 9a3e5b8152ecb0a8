"""The schemas of profile.yaml and of the profiles inside SQL files."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from teal_dagster.errors import UsageError, did_you_mean
from teal_dagster.project.durations import parse_duration
from teal_dagster.project.partitions import Partitions, TimeZone
from teal_dagster.project.sections import AnyCase, Many, Section
from teal_dagster.project.triggers import Schedule, Sensor
from teal_dagster.project.variables import NamedValues

Kind = Literal["table", "view", "incremental", "custom", "raw"]
Severity = Literal["error", "warn"]
_COLUMN_TESTS = ("not_null", "unique", "accepted_values", "references")


class IndexProfile(Section):
    name: str
    unique: bool = False
    fields: Many[str]


class TestProfile(Section):
    """A test's own profile."""

    name: str = ""
    description: str = ""
    connection: str = ""
    blocking: bool | None = None
    severity: AnyCase[Severity] | None = None


class TestListing(TestProfile):
    """A test as a model lists it."""

    name: str
    args: NamedValues = Field(default_factory=dict)

    @classmethod
    def from_text(cls, text: str) -> Any:
        return {"name": text}


class ColumnTest(Section):
    not_null: bool = False
    unique: bool = False
    accepted_values: Many[str | None] = ()
    references: str = ""
    severity: AnyCase[Severity] = "error"
    #: With `false` it runs after the commit, and a failure stops no model.
    blocking: bool = True
    #: A SQL condition that picks the rows to test.
    where: str = ""

    @field_validator("where")
    @classmethod
    def _is_plain_sql(cls, text: str) -> str:
        if "{{" in text or "{%" in text:
            raise ValueError("'where' is plain SQL, not a template. For a template, write a test in assets/tests.")
        return text.strip()

    @classmethod
    def from_text(cls, text: str) -> Any:
        if text.lower() not in _COLUMN_TESTS[:2]:
            forms = "not_null, unique, {accepted_values: [a, b]} or {references: stage.model.column}"
            raise ValueError(f"A column's test is {forms}, not '{text}'.{did_you_mean(text, _COLUMN_TESTS[:2])}")
        return {text.lower(): True}

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _COLUMN_TESTS) != 1 or set(self.accepted_values) == {None}:
            raise ValueError(f"Each of a column's tests must be one of {', '.join(_COLUMN_TESTS)}, with its value.")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _COLUMN_TESTS if getattr(self, kind))


class ColumnProfile(Section):
    name: str
    description: str = ""
    tests: Many[ColumnTest] = ()
    #: As the database spells it, or in standard SQL.
    type: str = ""

    @field_validator("type")
    @classmethod
    def _is_a_type(cls, text: str) -> str:
        if not re.fullmatch(r"[A-Za-z](?:[\w ,.()\[\]]|'[\w/+-]*')*", text) or text.count("(") != text.count(")"):
            raise ValueError(f"'type' must be a type such as integer or \"decimal(18, 4)\", not '{text}'.")
        return text


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{rule}, not '{text}'.")
        return text

    return AfterValidator(check)


# What Dagster accepts.
Tag = Annotated[str, _matching(r"[\w.-]{1,63}", "Each of 'tags' is up to 63 letters, digits, '_', '-' and '.'")]
Pool = Annotated[str, _matching(r"(?u:\S*)", "'pool' is a name with no spaces")]
Owner = Annotated[
    str,
    _matching(
        r"team:\w[\w-]*|[\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", "Each of 'owners' is team:name or an email address"
    ),
]


class GrantsProfile(Section):
    #: The roles that may read the model.
    select: Many[str] = ()


class ModelProfile(Section):
    name: str = ""
    description: str = ""
    connection: str = ""
    #: With false, the project is loaded without it.
    enabled: bool = True
    materialization: AnyCase[Kind] = "table"
    primary_key_fields: Many[str] = ()
    indexes: Many[IndexProfile] = ()
    is_data_framed: bool = False
    persist_inputs: bool = False
    tests: Many[TestListing] = ()
    raw_upstreams: Many[str] = ()
    strategy: AnyCase[Literal["append", "merge", "replace", "scd2"]] = "append"
    latest_by: str = ""
    #: A SQL condition on the query's columns.
    delete_when: str = ""
    replace_by: Many[str] = ()
    ignore_changes: Many[str] = ()
    #: A ClickHouse table's sort key and engine.
    order_by: Many[str] = ()
    engine: str = ""
    partition_by: str = ""
    #: How many of the newest partitions a run with no window builds again.
    lookback: NonNegativeInt = 1
    full_refresh: bool = True
    #: The model's former name, whose table and history it takes over.
    renamed_from: Annotated[str, _matching(r"([^.]+\.[^.]+)?", "'renamed_from' is stage.model")] = ""
    #: Templates of SQL to run before and after the rows are written.
    before: Many[str] = ()
    after: Many[str] = ()
    grants: GrantsProfile | None = None
    #: With false, a script may do what its database cannot roll back, and hooks run outside the transaction.
    atomic: bool = True
    #: With true, code that can write anywhere also runs in an environment.
    in_env: bool = False
    retries: NonNegativeInt = 0
    columns: Many[ColumnProfile] = ()
    #: The tables and files that it reads, where --changed cannot see that for itself.
    inputs: Many[str] | None = None
    asset_deps: Many[str] = ()
    tags: Many[Tag] = ()
    owners: Many[Owner] = ()
    pool: Pool = ""

    def over(self, other: ModelProfile) -> ModelProfile:
        """Merge with the profile in the model's file: this one wins for each key, but true wins for the flags."""
        mine = {key: getattr(self, key) for key in self.model_fields_set}
        flags = {key: True for key in ("is_data_framed", "persist_inputs") if getattr(other, key)}
        places = {key: place for key, place in self.places.items() if key.partition("[")[0] in mine}
        return other.model_copy(update=mine | flags | {"places": other.places | places})


class ListedModel(ModelProfile):
    name: str


def _duration(text: object) -> timedelta:
    try:
        return parse_duration(str(text))
    except UsageError as error:
        raise ValueError(str(error)) from None


class Freshness(Section):
    column: str
    warn_after: Annotated[timedelta, BeforeValidator(_duration)] | None = None
    error_after: Annotated[timedelta, BeforeValidator(_duration)] | None = None
    #: Of a column that has none.
    timezone: TimeZone = "UTC"

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.warn_after is None and self.error_after is None:
            raise ValueError("'freshness' needs 'warn_after' or 'error_after', such as 12h.")
        return self


class SourceProfile(Section):
    name: Annotated[str, _matching(r"[^.]+\.[^.]+", "A source's 'name' is schema.table")]
    connection: str = ""
    description: str = ""
    freshness: Freshness | None = None
    columns: Many[ColumnProfile] = ()
    #: Whether a failed test stops the models that read it.
    blocking: bool = False


class Stage(Section):
    name: str
    #: Profile keys for each of its models that does not set them.
    defaults: ModelProfile | None = None
    #: Whether its models and seeds may lie in subfolders, which are no part of their names.
    subfolders: bool = False
    models: Many[ListedModel] = ()


class Stages(Section):
    stages: Many[Stage]


class ProjectProfile(Section):
    version: str = ""
    name: str = ""
    connection: str = "default"
    vars: NamedValues = Field(default_factory=dict)
    partitions: Partitions | None = None
    schedules: Many[Schedule] = ()
    sensors: Many[Sensor] = ()
    sources: Many[SourceProfile] = ()
    models: Stages
