"""A class for each kind of model, which says what the rest of the package needs to know of that kind."""

from __future__ import annotations

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from teal_dagster.errors import Place
from teal_dagster.project.hooks import Hook
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.templates import Template

_ADDS_ROWS = re.compile(r"\b(insert|merge)\b", re.IGNORECASE)
VALID_FROM, VALID_TO = "valid_from", "valid_to"


@dataclass(frozen=True)
class Index:
    name: str
    unique: bool
    fields: tuple[str, ...]

    @property
    def profile_key(self) -> str:
        if self.name.endswith("_replace_by"):
            return "replace_by"
        return "primary_key_fields" if self.name.endswith("_pkey") else "indexes"


@dataclass(frozen=True, eq=False)
class Model(ABC):
    #: As users see it.
    kind: ClassVar[str]
    #: The module of `engine.materialize` that builds it.
    materializer: ClassVar[str]
    #: False for a source.
    is_built: ClassVar[bool] = True
    #: False if its rows are in files.
    in_database: ClassVar[bool] = True
    #: False if no table or view can ever have its name.
    has_relation: ClassVar[bool] = True
    #: Whether it is stored as a table, which can have indexes.
    is_table: ClassVar[bool] = False
    #: Whether it runs code that may write anywhere.
    has_side_effects: ClassVar[bool] = False
    language: ClassVar[str] = "sql"

    stage: str
    table: str
    file: str
    profile: ModelProfile
    connection: str
    #: The models that it waits for, each with the place that says so.
    upstreams: Mapping[str, Place]
    hooks: tuple[Hook, ...] = field(default=(), kw_only=True)

    @cached_property
    def name(self) -> str:
        return f"{self.stage}.{self.table}"

    @cached_property
    def former(self) -> Model | None:
        """The model under the name that it was renamed from."""
        stage, _, table = self.profile.renamed_from.partition(".")
        return replace(self, stage=stage, table=table) if table else None

    @property
    @abstractmethod
    def reads(self) -> Collection[str]:
        """The upstreams whose rows it may use."""

    @property
    @abstractmethod
    def code(self) -> Sequence[str]:
        """The texts that define its rows, without its profile."""

    @property
    def source(self) -> str:
        """Its file, as it was written."""
        return self.code[0]

    @property
    def templates(self) -> Sequence[Template]:
        return [hook.template for hook in self.hooks]

    @property
    def hook_refs(self) -> list[str]:
        return [name for hook in self.hooks for name in hook.template.refs]

    @property
    def may_write_anywhere(self) -> bool:
        return self.has_side_effects or bool(self.hooks)

    def uses(self, *names: str) -> bool:
        """Whether its SQL, without its hooks, mentions one of these template functions or variables."""
        return False

    @property
    def is_incremental(self) -> bool:
        return self.profile.materialization == "incremental"

    @property
    def adds_to_history(self) -> bool:
        """Whether IsIncremental() is true once it has rows."""
        return self.is_incremental and self.profile.strategy != "scd2" and not self.profile.partition_by

    @property
    def appends(self) -> bool:
        return self.adds_to_history and self.profile.strategy == "append"

    @property
    def accumulates(self) -> bool:
        """Whether it holds on to the rows that earlier runs read, and so must read each once."""
        return self.adds_to_history

    @property
    def repeats_rows(self) -> bool:
        """Whether rows that it reads twice may be stored twice."""
        return self.appends

    @property
    def manages_own_table(self) -> bool:
        """Whether its own code keeps a table under its name, which a full refresh does not empty."""
        return False

    @property
    def refreshable(self) -> bool:
        """Whether a full refresh may discard its rows."""
        return self.profile.full_refresh and self.profile.strategy != "scd2"

    @property
    def why_not_refreshed(self) -> str | None:
        if self.profile.strategy == "scd2":
            return "'strategy: scd2' never discards its history. `teal-dagster drop` does"
        return None if self.refreshable else "its profile has 'full_refresh: false'"

    @property
    def write_mode(self) -> str:
        """Its name in a plan."""
        if not self.is_incremental:
            return "Overwrite"
        return "ReplaceWindow" if self.profile.partition_by else self.profile.strategy.capitalize()

    @cached_property
    def indexes(self) -> Mapping[Index, Place]:
        """The primary key and the other indexes, under Teal's names for them."""
        profile = self.profile
        found = {Index(f"{self.table}_{i.name}_idx", i.unique, i.fields): i.at() for i in profile.indexes}
        if key := profile.primary_key_fields:
            key += (VALID_FROM,) * (profile.strategy == "scd2")
            found = {Index(f"{self.table}_pkey", True, key): profile.at("primary_key_fields")} | found
        # So that an increment finds its groups without reading the table.
        if (by := profile.replace_by) and not any(set(one.fields[: len(by)]) == set(by) for one in found):
            found[Index(f"{self.table}_replace_by", False, by)] = profile.at("replace_by")
        return found if self.is_table else {}

    @cached_property
    def code_version(self) -> str:
        """A digest of its code and its profile."""
        profile = self.profile.model_dump_json(
            exclude={"name", "description", "tags", "owners", "pool", "in_env", "grants", "renamed_from"},
            exclude_defaults=True,
        )
        included = [text for hook in self.hooks for text in hook.template.included.values()]
        return hashlib.sha256("\0".join([*self.code, *included, profile]).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class SqlModel(Model):
    template: Template

    @property
    def reads(self) -> Collection[str]:
        return self.template.refs

    @property
    def code(self) -> Sequence[str]:
        return [self.template.text.replace(self.template.profile or "", "", 1), *self.template.included.values()]

    @property
    def source(self) -> str:
        return self.template.text

    @property
    def templates(self) -> Sequence[Template]:
        return [self.template, *super().templates]

    def uses(self, *names: str) -> bool:
        return any(name in self.template.names for name in names)


class TableModel(SqlModel):
    kind = materializer = "table"
    is_table = True


class IncrementalModel(SqlModel):
    kind = materializer = "incremental"
    is_table = True


class ViewModel(SqlModel):
    kind = materializer = "view"
    write_mode = "View"


class ScriptModel(SqlModel):
    kind, materializer = "custom", "script"
    write_mode = "Script"
    repeats_rows = has_side_effects = True

    @property
    def accumulates(self) -> bool:
        return self.profile.atomic and any(map(_ADDS_ROWS.search, self.code))

    @property
    def manages_own_table(self) -> bool:
        return self.uses("this")

    @property
    def why_not_refreshed(self) -> str | None:
        if self.manages_own_table:
            return "a script's table is the script's to empty. `teal-dagster truncate` does it"
        return super().why_not_refreshed


@dataclass(frozen=True, eq=False)
class RawModel(Model):
    """A Python asset."""

    kind = "raw"
    materializer = language = "python"
    in_database = False
    has_side_effects = True

    #: The text of its file, if it has one.
    python: str | None

    @property
    def reads(self) -> Collection[str]:
        return self.profile.raw_upstreams

    @property
    def code(self) -> Sequence[str]:
        return [self.python or ""]


SQL_KINDS = {kind.kind: kind for kind in (TableModel, IncrementalModel, ViewModel, ScriptModel)}
