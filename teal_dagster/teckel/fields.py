"""Reads the keys of a mapping in a pipeline, and refuses them with the specification's codes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from teal_dagster.errors import Place, ProjectError, did_you_mean
from teal_dagster.project.findings import mistake
from teal_dagster.project.yaml_text import Block, Items, Quoted

Primitive = str | bool | int | float | None
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,127}")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def coded(place: Place, code: str, message: str) -> ProjectError:
    return mistake(place, f"{code}: {message}")


def primitive(value: Any) -> Primitive:
    """Read a scalar as YAML 1.2 does, where `no` is text."""
    if not isinstance(value, str) or isinstance(value, Quoted):
        return None if value is None else str(value)
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-+").isdigit() else float(value)
    return value


class Fields:
    def __init__(self, block: Any, place: Place, allowed: Iterable[str] | None = None) -> None:
        if not isinstance(block, Block):
            raise coded(place, "E-REQ-001", "Expected 'key: value' lines here.")
        self.block, self.place = block, place
        known = list(block if allowed is None else allowed)
        for key in block.keys() - set(known):
            if not key.startswith("x-"):
                hint = did_you_mean(key, known, f"It takes: {', '.join(known)}.")
                raise self.error(key, "E-X-KEY", f"The key '{key}' is not supported here.{hint}")

    def __contains__(self, key: str) -> bool:
        return self.block.get(key) is not None

    def at(self, key: str) -> Place:
        return self.block.places.get(key, self.place)

    def error(self, key: str, code: str, message: str) -> ProjectError:
        return coded(self.at(key), code, message)

    def value(self, key: str, default: Any = ...) -> Any:
        if key not in self and default is ...:
            raise self.error(key, "E-REQ-001", f"The key '{key}' is missing.")
        return self.block[key] if key in self else default

    def text(self, key: str, default: Any = ...) -> str:
        if not isinstance(value := self.value(key, default), str):
            raise self.error(key, "E-X-VALUE", f"'{key}' must be text.")
        return value

    def name(self, key: str) -> str:
        return self.checked_name(self.text(key), self.at(key))

    @staticmethod
    def checked_name(name: Any, place: Place) -> str:
        if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
            raise coded(
                place, "E-NAME-002", f"'{name}' is no name: a letter, then up to 127 letters, digits, '_' and '-'."
            )
        return name.strip()

    def choice(self, key: str, choices: Collection[str], default: Any = ..., code: str = "E-ENUM-001") -> str:
        if (value := self.text(key, default).lower()) not in choices:
            raise self.error(key, code, f"'{key}' must be one of {', '.join(choices)}, not '{value}'.")
        return value

    def flag(self, key: str, default: bool) -> bool:
        return self.choice(key, ("true", "false"), str(default)) == "true"

    def number(self, key: str, least: float = 0, default: Any = ..., *, whole: bool = True) -> Any:
        value = primitive("".join(str(self.value(key, default)).split()))
        if type(value) not in ((int,) if whole else (int, float)) or value < least:  # type: ignore[operator]
            raise self.error(key, "E-X-VALUE", f"'{key}' must be a {'whole ' * whole}number, {least} or more.")
        return value

    def items(self, key: str, *, optional: bool = False) -> list[tuple[Any, Place]]:
        values = self.value(key, Items() if optional else ...)
        if not isinstance(values, Items):
            raise self.error(key, "E-X-VALUE", f"'{key}' must be a list.")
        if not values and not optional:
            raise self.error(key, "E-LIST-001", f"'{key}' must not be empty.")
        return list(zip(values, values.places, strict=True))

    def entries(self, key: str, allowed: str, *, optional: bool = False) -> list[Fields]:
        return [Fields(item, place, allowed.split()) for item, place in self.items(key, optional=optional)]

    def mapping(self, key: str, allowed: Iterable[str] | None = None) -> Fields:
        return Fields(self.value(key, Block(self.at(key))), self.at(key), allowed)
