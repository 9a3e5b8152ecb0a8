"""JSON Schemas for a project's YAML files, made from the classes that read them, for editors to complete and check."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from teal_dagster.project.connections import ConfigFile, config_classes
from teal_dagster.project.paths import PROFILE
from teal_dagster.project.profiles import ProjectProfile
from teal_dagster.project.sections import Section
from teal_dagster.project.unit_tests import UnitTest

FOLDER = ".schemas"
# We read a scalar as it is written, where an editor sees `port: 5432` as a number.
_SCALAR = ["string", "number", "boolean"]


class _AsWeRead(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": _SCALAR}

    datetime_schema = timedelta_schema = str_schema

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        """A list of one may be written as its item."""
        many = super().tuple_schema(schema)
        return {"anyOf": [many, {"type": _SCALAR, "allOf": [many.get("items", {})]}]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A key with no value counts as absent."""
        return {"anyOf": [self.generate_inner(schema["schema"]), {"type": "null"}]}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        mapping, section = super().model_schema(schema), schema["cls"]
        mapping["properties"].pop("places", None)
        mapping.pop("description", None)
        mapping["additionalProperties"] = False
        has_short_form = (
            issubclass(section, Section) and section.from_text.__func__ is not vars(Section)["from_text"].__func__
        )
        return {"anyOf": [mapping, {"type": "string"}]} if has_short_form else mapping

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _schema(*types: Any) -> tuple[list[JsonSchemaValue], JsonSchemaValue]:
    """Return each type's schema, and the definitions that they share."""
    inputs: list[Any] = [(index, "validation", TypeAdapter(one)) for index, one in enumerate(types)]
    each, shared = TypeAdapter.json_schemas(inputs, ref_template="#/definitions/{model}", schema_generator=_AsWeRead)
    # The draft that editors know best.
    return list(each.values()), {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": shared["$defs"]}


def _of(root: Any) -> JsonSchemaValue:
    whole, shared = _schema(root)
    return {**shared, "allOf": whole}


def _of_config() -> JsonSchemaValue:
    classes = config_classes()
    (whole, *configs), shared = _schema(ConfigFile, *classes.values())
    connection = {
        "properties": {"type": {"enum": [*classes]}},
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}}, "then": {"properties": {"config": config}}}
            for name, config in zip(classes, configs, strict=True)
        ],
    }
    return {**shared, "allOf": [whole, {"properties": {"connections": {"items": connection}}}]}


def schemas() -> dict[str, JsonSchemaValue]:
    return {"config": _of_config(), "profile": _of(ProjectProfile), "unit_tests": _of(list[UnitTest])}


def schema_files() -> dict[str, str]:
    return {f"{FOLDER}/{name}.json": json.dumps(schema, indent=1) + "\n" for name, schema in schemas().items()}


def with_reference(text: str, file: str, schema: str) -> str:
    """Return a YAML file's text under the comment that names its schema."""
    return f"# yaml-language-server: $schema={'../' * file.count('/')}{FOLDER}/{schema}.json\n{text}"


def refresh(root: Path) -> Iterator[str]:
    """Bring the schemas up to date, if the project has or names them, and yield what was done."""
    if not ((root / FOLDER).is_dir() or f"$schema={FOLDER}/".encode() in (root / PROFILE).read_bytes()):
        return
    (root / FOLDER).mkdir(exist_ok=True)
    for name, text in schema_files().items():
        if not (root / name).is_file() or (root / name).read_bytes() != text.encode():
            (root / name).write_bytes(text.encode())
            yield f"wrote {name}"
