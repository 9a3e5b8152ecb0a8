"""How a dialect opens, closes and escapes its literals, quoted names and comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

_NOT_IN_WORD = r"(?<![\w$])"


@dataclass(frozen=True)
class Quote:
    """One kind of enclosed text."""

    name: str
    closings: tuple[str, ...]
    doubles: bool = False  # the closing character is written twice
    backslashes: bool = False
    nests: str = ""  # the opening, where it may recur inside
    escapes: bool = False  # any value can be made to stay inside

    @cached_property
    def token(self) -> re.Pattern[str]:
        """Match whatever has a meaning inside."""
        marks = [self.closings[0] * 2 if self.doubles else "", *self.closings, self.nests]
        return re.compile("|".join([r"\\."] * self.backslashes + [re.escape(mark) for mark in marks if mark]), re.S)

    def escape(self, text: str) -> str:
        if not self.escapes:
            return text
        if self.backslashes:
            text = text.replace("\\", "\\\\")
        mark = self.closings[0][0]
        return text.replace(mark, mark * 2 if self.doubles else "\\" + mark)


LINE_COMMENT = Quote("comment", ("\n", "\r"))
DOLLAR_QUOTE = Quote("dollar-quoted string", ())


@dataclass(frozen=True)
class Quoting:
    opening: re.Pattern[str]  # has one group for each of `quotes`
    quotes: tuple[Quote, ...]

    def opened_by(self, opening: re.Match[str]) -> Quote:
        quote = self.quotes[(opening.lastindex or 0) - 1]
        return replace(quote, closings=(opening[0],)) if quote is DOLLAR_QUOTE else quote


@cache
def quoting(dialect: str) -> Quoting:
    from sqlglot import Dialect  # slow to import, and loading a project does not need it

    tokenizer = Dialect.get_or_raise(dialect).tokenizer_class
    found: dict[str, Quote] = {}

    def add(name: str, marks: Iterable[str | tuple[str, str]], escapes: Iterable[str]) -> None:
        backslashes = "\\" in escapes
        for opening, closing in _pairs(marks):
            doubles = len(closing) == 1 and closing in escapes
            found.setdefault(opening, Quote(name, (closing,), doubles, backslashes, escapes=doubles or backslashes))

    add("string", tokenizer.QUOTES, tokenizer.STRING_ESCAPES)
    add("string", tokenizer.BYTE_STRINGS, tokenizer.BYTE_STRING_ESCAPES)
    add("string", tokenizer.UNICODE_STRINGS, "'\\")
    add("raw string", tokenizer.RAW_STRINGS, "")
    for pair in _pairs(tokenizer.IDENTIFIERS):
        add("quoted name", [pair], [pair[1], *tokenizer.IDENTIFIER_ESCAPES])
    if "U&'" in found:
        add("quoted name", [('U&"', '"'), ('u&"', '"')], '"\\')
    for comment in tokenizer.COMMENTS:
        if isinstance(comment, str):
            found[comment] = LINE_COMMENT
        else:
            found[comment[0]] = Quote("comment", (comment[1],), nests=comment[0] if tokenizer.NESTED_COMMENTS else "")

    # In MySQL, `--1` is arithmetic and `/*! ... */` is run.
    suffixes = {"--": r"(?=\s)", "/*": "(?!!)"} if getattr(tokenizer, "DASH_COMMENT_REQUIRES_BOUNDARY", False) else {}
    patterns = {
        (_NOT_IN_WORD if opening[0].isalpha() else "") + re.escape(opening) + suffixes.get(opening, ""): found[opening]
        for opening in sorted(found, key=len, reverse=True)
    }
    if "$" in tokenizer.HEREDOC_STRINGS:
        tag = r"(?:[^\W\d]\w*)?" if tokenizer.HEREDOC_TAG_IS_IDENTIFIER else r"\w*"
        patterns[rf"{_NOT_IN_WORD}\${tag}\$"] = DOLLAR_QUOTE
    firsts = re.escape("".join({"$", *(opening[0] for opening in found)}))
    groups = "|".join(f"({pattern})" for pattern in patterns)
    return Quoting(re.compile(f"(?=[{firsts}])(?:{groups})"), tuple(patterns.values()))


def _pairs(marks: Iterable[str | tuple[str, str]]) -> Iterator[tuple[str, str]]:
    return ((mark, mark) if isinstance(mark, str) else mark for mark in marks)
