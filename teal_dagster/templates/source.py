"""Splits a file into its plain text and a skeleton of tags, which is all that Jinja gets to see.

Most models differ only in their text and in the names that they pass to `Ref`. Their skeletons are equal, so one
parse and one compilation serve them all.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from teal_dagster.errors import Place, Problem, did_you_mean
from teal_dagster.templates.text import Kind, Piece

# Stands in the skeleton for the argument of a plain `{{ Ref("stage.model") }}`.
REF_SLOT = "_ref_slot"

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_OPENING = re.compile(r"\{([{%#])([-+]?)")
_TAG_TOKEN = re.compile(rf"{_STRING}|%\}}|[{{}}]", re.S)
_PROFILE = re.compile(r"""\{\{(-?)\s*define\s+["']profile\.yaml["']\s*-?\}\}(.*?)\{\{-?\s*end\s*(-?)\}\}""", re.S)
_TRIPLE = re.compile(r"\{\{\{(-?)(\s*[A-Za-z][^{}]*?)(-?)\}\}\}")
_PLAIN_REF = re.compile(r"""Ref\s*\(\s*(["'])([^"'\\\n]*)\1\s*\)""")
_ANY_REF = re.compile(r"""\bRef\s*+\(?\s*(["'])([^"'\\\n]*)\1\s*(?:\)|\}\})""")
_GO_CALL = re.compile(rf"(Ref|ENV)((?:\s+(?:{_STRING}))+)")
_GO_IF = re.compile(r"(else\s+)?if\b(.*)", re.S)
_OPERATOR = re.compile(rf"{_STRING}|&&|\|\||<>|!(?!=)", re.S)
_OPERATORS = {"&&": " and ", "||": " or ", "<>": "!=", "!": " not "}
_BLOCK_ENDS = {name: re.compile(rf"\{{%([-+]?)\s*end{name}\s*([-+]?)%\}}") for name in ("raw", "verbatim", "comment")}
_TEMPLATETAGS = {
    "openblock": "{%",
    "closeblock": "%}",
    "openvariable": "{{",
    "closevariable": "}}",
    "openbrace": "{",
    "closebrace": "}",
    "opencomment": "{#",
    "closecomment": "#}",
}
_MAX_PROBLEMS = 20
VERBATIM_HINT = "If the braces are SQL, put them between {% verbatim %} and {% endverbatim %}."


@dataclass
class Source:
    """A split file. `lines`, `texts` and `slots` are indexed by the skeleton's line."""

    file: str
    text: str
    skeleton: str = ""
    lines: list[int] = field(default_factory=lambda: [1, 1])
    texts: dict[int, Piece] = field(default_factory=dict)
    slots: dict[int, str] = field(default_factory=dict)
    profile: str | None = None
    profile_line: int = 0
    problems: list[Problem] = field(default_factory=list)

    def place(self, line: int) -> Place:
        return Place(self.file, self.lines[min(line, len(self.lines) - 1)])

    def visible_refs(self) -> list[tuple[Place, str]]:
        """Return the references that can be seen without parsing, for a file that does not parse."""
        found = list(self.slots.items())
        found += [(self.skeleton.count("\n", 0, ref.start()) + 1, ref[2]) for ref in _ANY_REF.finditer(self.skeleton)]
        return [(self.place(line), name) for line, name in sorted(found)]


def split(file: str, text: str) -> Source:
    return _Splitter(Source(file, text)).split()


class _Splitter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.skeleton: list[str] = []
        self.position = 0
        self.line = 1
        self.trim_next = False
        self.open_go_ifs = 0

    def split(self) -> Source:
        source, text = self.source, self.text
        # As in Teal, the first block counts wherever it stands.
        if profile := _PROFILE.search(text):
            source.profile, source.profile_line = profile[2], text.count("\n", 0, profile.start(2)) + 1
        while len(source.problems) < _MAX_PROBLEMS and (opening := _OPENING.search(text, self.position)):
            start = opening.start()
            if block := _PROFILE.match(text, start):
                self.text_until(start, block[1])
                self.move(block.end(), block[3])
            elif triple := _TRIPLE.match(text, start):
                self.text_until(start, triple[1])
                self.expression(triple[2].strip(), triple=True)
                self.move(triple.end(), triple[3])
            else:
                self.text_until(start, opening[2])
                self.tag(opening[1], opening.end())
        self.text_until(len(text), "")
        source.skeleton = "".join(self.skeleton)
        return source

    def move(self, position: int, mark: str = "") -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position, self.trim_next = position, mark == "-"

    def problem(self, message: str) -> None:
        self.source.problems.append(Problem(Place(self.source.file, self.line), message))

    def text_until(self, end: int, mark: str) -> None:
        if self.trim_next:
            self.trim_until(end - len(self.text[self.position : end].lstrip()))
        text = self.text[self.position : end]
        self.add_text(kept := text.rstrip() if mark == "-" else text)
        self.move(self.position + len(kept))
        self.trim_until(end)

    def trim_until(self, end: int) -> None:
        if "\n" in self.text[self.position : end]:
            self.add_piece("", Kind.TRIMMED_BREAK)
        self.move(end)

    def add_text(self, text: str) -> None:
        if text:
            self.add_piece(text, Kind.SQL)

    def add_piece(self, text: str, kind: Kind) -> None:
        lines = self.source.lines
        self.source.texts[len(lines) - 1] = Piece(text, kind, self.source.file, self.line)
        self.skeleton.append("\n")
        lines.append(self.line)

    def add_tag(self, opening: str, body: str, closing: str) -> None:
        body = _OPERATOR.sub(lambda token: _OPERATORS.get(token[0], token[0]), body).replace("\r", " ")
        self.skeleton.append(f"{opening}\n{body} {closing}")
        self.source.lines.extend(range(self.line, self.line + body.count("\n") + 1))

    def tag(self, kind: str, start: int) -> None:
        closing = "}}" if kind == "{" else kind + "}"
        end = self.text.find(closing, start) if kind == "#" else self.tag_end(start, closing)
        if end < 0:
            self.problem(f"This {{{kind} has no {closing}, or a quote in it is not closed. {VERBATIM_HINT}")
            self.move(start)
            return
        inside = self.text[start:end]
        mark = inside[-1:] if inside.endswith("-") or (kind == "%" and inside.endswith("+")) else ""
        body = inside.removesuffix(mark).strip()
        if kind == "%" and body in _BLOCK_ENDS:
            self.unparsed_block(body, end + 2, mark)
            return
        if kind != "#":
            self.move(end - len(inside.lstrip()))
            (self.statement if kind == "%" else self.expression)(body)
        self.move(end + 2, mark)

    def tag_end(self, start: int, closing: str) -> int:
        depth = 0
        for token in _TAG_TOKEN.finditer(self.text, start):
            if depth <= 0 and self.text.startswith(closing, token.start()):
                return token.start()
            depth += (token[0] == "{") - (token[0] == "}")
        return -1

    def unparsed_block(self, name: str, start: int, mark: str) -> None:
        end = _BLOCK_ENDS[name].search(self.text, start)
        if not end:
            self.problem(f"This {{% {name} %}} has no end. Add {{% end{name} %}}.")
        self.move(start, mark)
        if end:
            if name != "comment":
                self.text_until(end.start(), end[1])
            self.move(end.end(), end[2])

    def statement(self, body: str) -> None:
        words = body.split()
        if len(words) != 2 or words[0] != "templatetag":
            self.add_tag("{%", body, "%}")
        elif words[1] in _TEMPLATETAGS:
            self.add_text(_TEMPLATETAGS[words[1]])
        else:
            choices = f"Use one of {', '.join(_TEMPLATETAGS)}."
            self.problem(f"Unknown templatetag '{words[1]}'.{did_you_mean(words[1], _TEMPLATETAGS, choices)}")

    def expression(self, body: str, triple: bool = False) -> None:
        if call := _GO_CALL.fullmatch(body):
            body = f"{call[1]}({', '.join(re.findall(_STRING, call[2]))})"
        if ref := _PLAIN_REF.fullmatch(body):
            self.source.slots[len(self.source.lines)] = ref[2]
            self.add_tag("{{", f"Ref({REF_SLOT})", "}}")
        elif branch := _GO_IF.fullmatch(body):
            self.open_go_ifs += not branch[1]
            self.statement(("elif" if branch[1] else "if") + branch[2])
        elif body in ("else", "end") and (triple or self.open_go_ifs):  # elsewhere `end` may be a variable
            self.open_go_ifs = max(0, self.open_go_ifs - (body == "end"))
            self.statement("endif" if body == "end" else body)
        elif re.match(r"""define\s+["']""", body):
            self.problem('A profile block starts with {{ define "profile.yaml" }} and ends with {{ end }}.')
        else:
            self.add_tag("{{", body, "}}")
