"""The project's macros, which any template can call with no import."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from jinja2 import TemplateSyntaxError, nodes

from teal_dagster.templates.sandbox import parse
from teal_dagster.templates.source import Source

_DEFINITION = re.compile(r"\{%\nmacro\s+(\w+)")


class Macros:
    """Reads the files only once a template has a name that it does not define itself."""

    def __init__(self, files: Callable[[], Iterable[Source]]) -> None:
        self._files = files

    @cached_property
    def by_name(self) -> Mapping[str, list[Source]]:
        """Each definition as a source of its own, so that a template depends on no other macro of that file."""
        found: dict[str, list[Source]] = {}
        for file in self._files():
            for name, source in _definitions(file):
                found.setdefault(name, []).append(source)
        return found


def _definitions(file: Source) -> Iterator[tuple[str, Source]]:
    try:
        tree = None if file.problems else parse(file.skeleton)
    except (TemplateSyntaxError, ValueError, RecursionError):
        tree = None
    if tree is None:
        # The survey of a template that calls one reports the mistake.
        yield from ((name, file) for name in set(_DEFINITION.findall(file.skeleton)))
        return
    rows = ["", *file.skeleton.split("\n")]  # by line
    statements = [node for node in tree.body if not isinstance(node, nodes.Output)]
    limits = [*(node.lineno for node in statements), len(rows)][1:]
    for node, limit in zip(statements, limits, strict=True):
        if isinstance(node, nodes.Macro):
            end = max(line for line in range(node.lineno, limit) if rows[line].startswith("endmacro"))
            yield node.name, _cut(file, rows, node.lineno, end)


def _cut(file: Source, rows: list[str], start: int, end: int) -> Source:
    """Return the skeleton's lines from a `macro` tag to its `endmacro`."""
    shift = start - 2  # a tag opens on the line before its body
    return Source(
        file.file,
        text="\n".join(file.text.split("\n")[file.lines[start] - 1 : file.lines[end]]),
        skeleton="\n".join(["{%", *rows[start:end], "endmacro %}"]),
        lines=[file.lines[start], file.lines[start], *file.lines[start : end + 1]],
        texts={line - shift: piece for line, piece in file.texts.items() if start <= line < end},
        slots={line - shift: name for line, name in file.slots.items() if start <= line < end},
    )
