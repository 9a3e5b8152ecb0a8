"""Parses YAML into values that know their lines.

Scalars stay text, as they do for Teal's text fields: `password: 0123` and `name: no` mean what they say.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import yaml

from teal_dagster.errors import Place, ProjectError
from teal_dagster.project.findings import mistake

T = TypeVar("T")
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
_NULLS = ("", "~", "null", "Null", "NULL")


class Quoted(str):
    """A scalar that was written in quotes, and so is text whatever it looks like."""


class Block(dict[str, Any]):
    """A mapping, with the place of each key."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}


class Items(list[Any]):
    """A sequence, with the place of each item."""

    def __init__(self) -> None:
        self.places: list[Place] = []


def parse_yaml(text: str, file: str, first_line: int = 1) -> Block:
    """Parse a document whose top level is a mapping. `first_line` is where the text stands in its file."""
    return _parse(text, file, first_line, Block) or Block(Place(file, first_line))


def parse_yaml_list(text: str, file: str) -> Items:
    """Parse a document whose top level is a list."""
    return _parse(text, file, 1, Items) or Items()


def _parse(text: str, file: str, first_line: int, top: type[T]) -> T | None:
    # YAML refuses a tab even on a line that holds nothing else.
    text = re.sub(r"(?m)^[ \t]+$", "", text)
    try:
        return _Reader(yaml.parse(text, yaml.CSafeLoader), file, first_line).document(top)
    except ProjectError:
        _refuse_odd_space(text, file, first_line)
        raise
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        lines = text.split("\n")
        hint = "Check the indentation, and quote text that holds ': ' or '#'."
        if "\t" in lines[min(index, len(lines) - 1)]:
            hint = "Indent with spaces, not tabs."
        elif error.context_mark and error.context_mark.line != index:
            hint = f"The trouble may begin on line {first_line + error.context_mark.line}. {hint}"
        _refuse_odd_space(text, file, first_line)
        raise mistake(Place(file, first_line + index), f"Invalid YAML: {error.problem}. {hint}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode().count(b"\n", 0, error.position)
        raise mistake(Place(file, line), f"Invalid YAML: {error.reason}.") from None


def _refuse_odd_space(text: str, file: str, first_line: int) -> None:
    """Text pasted from a web page looks right, so the parser's own message would not help."""
    if found := re.search(r"(?m)^[ -]*(\w+:)?\xa0", text):
        place = Place(file, first_line + text.count("\n", 0, found.start()))
        raise mistake(place, "Invalid YAML: this line has a no-break space. Type a plain space.") from None


class _Reader:
    def __init__(self, events: Iterator[Any], file: str, first_line: int) -> None:
        self.events, self.file, self.first_line = events, file, first_line
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def document(self, top: type[T]) -> T | None:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0)) is not None:
                if found is not None:
                    raise mistake(self.place(event), "A second YAML document begins here. Remove the '---'.")
                if not isinstance(value, top):
                    form = "lines of the form 'key: value'" if top is Block else "a list, each item beginning with '- '"
                    raise mistake(self.place(event), f"Expected {form}.")
                found = value
        return found

    def place(self, event: Any) -> Place:
        return Place(self.file, self.first_line + event.start_mark.line)

    def value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise mistake(self.place(event), f"The YAML is nested over the limit of {MAX_DEPTH} levels.")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        before = self.values
        self.values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise mistake(self.place(event), "In double quotes, \\0 is a NUL character. Use single quotes.")
            value = (
                None
                if not event.style and event.value in _NULLS
                else Quoted(event.value)
                if event.style
                else event.value
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Items()
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.places.append(self.place(item))
                value.append(self.value(item, depth + 1))
        else:
            value = self.block(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before)
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise mistake(
                self.place(event), "A value that begins with '*' is an alias, and this has no anchor. Quote it."
            )
        value, size = self.anchors[event.anchor]
        self.values += size
        if self.values > MAX_VALUES:
            raise mistake(self.place(event), f"The YAML aliases expand to over the limit of {MAX_VALUES:,} values.")
        return value

    def block(self, start: Any, depth: int) -> Block:
        block = Block(self.place(start))
        merged: list[Any] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, place = self.value(event, depth + 1), self.place(event)
            value = self.value(next(self.events), depth + 1)
            if not isinstance(key, str):
                raise mistake(place, "A key must be text. Quote a value that begins with '{' or '['.")
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in block and block[key] != value:
                raise mistake(place, f"The key '{key}' is repeated from line {block.places[key].line}. Keep one.")
            else:
                block[key], block.places[key] = value, place
        for other in merged:
            if not isinstance(other, Block):
                raise mistake(block.place, "'<<' merges only mappings.")
            for key in other:
                if key not in block:
                    block[key], block.places[key] = other[key], other.places[key]
        return block
