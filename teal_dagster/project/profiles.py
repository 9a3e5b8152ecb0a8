"""The schemas of profile.yaml and of the profiles inside SQL files."""

from __future__ import annotations

from typing import Any, Literal

from teal_dagster.project.sections import AnyCase, Many, Section

Kind = Literal["table", "view", "incremental", "custom", "raw"]
Severity = Literal["error", "warn"]


class IndexProfile(Section):
    name: str
    unique: bool = False
    fields: Many[str]


class TestProfile(Section):
    """A test's own profile."""

    name: str = ""
    description: str = ""
    connection: str = ""


class TestListing(TestProfile):
    """A test as a model lists it."""

    name: str

    @classmethod
    def from_text(cls, text: str) -> Any:
        return {"name": text}


class ModelProfile(Section):
    name: str = ""
    description: str = ""
    connection: str = ""
    materialization: AnyCase[Kind] = "table"
    primary_key_fields: Many[str] = ()
    indexes: Many[IndexProfile] = ()
    is_data_framed: bool = False
    persist_inputs: bool = False
    tests: Many[TestListing] = ()
    raw_upstreams: Many[str] = ()

    def over(self, other: ModelProfile) -> ModelProfile:
        """Merge with the profile in the model's file: this one wins for each key, but true wins for the flags."""
        mine = {key: getattr(self, key) for key in self.model_fields_set}
        flags = {key: getattr(self, key) or getattr(other, key) for key in ("is_data_framed", "persist_inputs")}
        places = {key: place for key, place in self.places.items() if key.partition("[")[0] in mine}
        return other.model_copy(update=mine | flags | {"places": other.places | places})


class ListedModel(ModelProfile):
    name: str


class Stage(Section):
    name: str
    models: Many[ListedModel] = ()


class Stages(Section):
    stages: Many[Stage]


class ProjectProfile(Section):
    version: str = ""
    name: str = ""
    connection: str = "default"
    models: Stages
