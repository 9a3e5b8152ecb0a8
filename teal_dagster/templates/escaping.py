"""Joins output into SQL in which each value stays where the template put it."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from teal_dagster.errors import Place, Problem, ProjectError
from teal_dagster.templates.quoting import DOLLAR_QUOTE, LINE_COMMENT, Quote, quoting
from teal_dagster.templates.text import NUMBER, Kind, Piece

_PLAIN = re.compile(rf"\w+|{NUMBER.pattern}")
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_BEFORE_ROUTINE_BODY = re.compile(r"\b(?:do|as)(?:\s+language\s+\w+)?\s*\Z", re.I)
_BETWEEN_CONTINUED_STRINGS = re.compile(r"(?:\s|--[^\n\r]*+)++")


def to_sql(pieces: Sequence[Piece], dialect: str) -> str:
    """Return the pieces as a part of some SQL. The launcher's values are checked later, in the whole."""
    return "".join(_Escaper(pieces, dialect).escape(whole=False))


def escaped(pieces: Sequence[Piece], dialect: str) -> list[Piece]:
    """Return the pieces of a whole SQL text, each as it stands there."""
    texts = _Escaper(pieces, dialect).escape(whole=True)
    return [one if one.text == text else one._replace(text=text) for one, text in zip(pieces, texts, strict=True)]


def as_safe(pieces: Sequence[Piece], dialect: str) -> list[Piece]:
    """Mark the values safe, except those that a macro's or block's own quotes enclose."""
    escaper = _Escaper(pieces, dialect)
    escaper.escape(whole=False)
    bare = {index for value, index in enumerate(escaper.spots) if value not in escaper.enclosed}
    return [piece._replace(kind=Kind.SAFE) if index in bare else piece for index, piece in enumerate(pieces)]


class _Escaper:
    """Reads the unescaped text as the database would, except that no value can close what it stands in.

    A value is known by its index in `spots`.
    """

    def __init__(self, pieces: Sequence[Piece], dialect: str) -> None:
        self.pieces = pieces
        self.dialect = dialect
        self.texts = [piece.text for piece in pieces]
        self.text = "".join(self.texts)
        offsets = [0, *accumulate(map(len, self.texts))]
        self.spots = [index for index, piece in enumerate(pieces) if piece.kind not in (Kind.SQL, Kind.TRIMMED_BREAK)]
        self.trimmed = {offsets[index]: index for index, piece in enumerate(pieces) if piece.kind is Kind.TRIMMED_BREAK}
        self.breaks = list(self.trimmed)
        self.starts = [offsets[index] for index in self.spots]
        self.ends = [offsets[index + 1] for index in self.spots]
        self.origins: list[int] = []  # where the printed value that this is a part of starts
        for index, start in zip(self.spots, self.starts, strict=True):
            self.origins.append(self.origins[-1] if pieces[index].continues else start)
        self.enclosed: set[int] = set()

    def escape(self, whole: bool) -> list[str]:
        if self.spots or self.breaks:
            self.read_code(0, len(self.text))
        for value, index in enumerate(self.spots):
            piece = self.pieces[index]
            if _UNSENDABLE.search(piece.text):
                raise self.refusal(value, "This value holds a NUL character or invalid Unicode, which SQL cannot hold.")
            if whole and piece.launched and value not in self.enclosed and not _PLAIN.fullmatch(piece.text):
                raise self.refusal(
                    value,
                    "This value comes from the task name, Input or --var, so outside quotes it must be a plain word or"
                    " number. Put the tag between quotes, or print a list's items in a loop.",
                )
        return self.texts

    def piece(self, value: int) -> Piece:
        return self.pieces[self.spots[value]]

    def refusal(self, value: int, message: str) -> ProjectError:
        piece = self.piece(value)
        return ProjectError([Problem(Place(piece.file, piece.line), message)])

    def touching(self, token: re.Match[str]) -> range:
        return range(bisect_right(self.ends, token.start()), bisect_left(self.starts, token.end()))

    def is_confined(self, value: int, start: int) -> bool:
        return self.origins[value] >= start and self.piece(value).kind is Kind.VALUE

    def read_code(self, position: int, end: int) -> None:
        rules = quoting(self.dialect)
        previous, previous_end = LINE_COMMENT, position
        last = max(self.ends[-1:] + self.breaks[-1:])
        while position <= last and (opening := rules.opening.search(self.text, position, end)):
            if self.parts_minus_signs(opening):
                position = opening.start() + 1
                continue
            quote = rules.opened_by(opening)
            if (
                opening[0] == "'"
                and previous.backslashes > quote.backslashes
                and _BETWEEN_CONTINUED_STRINGS.fullmatch(self.text, previous_end, opening.start())
            ):
                # PostgreSQL reads this as more of the E'' string before it, and DuckDB does not.
                quote = replace(previous, name="continued string", escapes=False)
            if quote is LINE_COMMENT:
                stop, position = self.end_comment(opening.end(), end)
            else:
                stop, position = self.find_closing(quote, opening.end(), end)
            before = max(0, opening.start() - 200)
            if quote.name == DOLLAR_QUOTE.name and _BEFORE_ROUTINE_BODY.search(self.text, before, opening.start()):
                self.read_code(opening.end(), stop)
            else:
                self.enclose(quote, opening.end(), stop, closed=stop < position)
            if quote is not LINE_COMMENT:
                previous, previous_end = quote, position

    def end_comment(self, start: int, end: int) -> tuple[int, int]:
        """End a line comment where its line ended in the template, and put back a break that was trimmed there."""
        following = bisect_left(self.breaks, start)
        limit = min([end, *self.breaks[following : following + 1]])
        stop, position = self.find_closing(LINE_COMMENT, start, limit)
        if stop in self.trimmed and not self.text.startswith("\n", stop):
            self.texts[self.trimmed[stop]] = "\n"
        return stop, position

    def parts_minus_signs(self, opening: re.Match[str]) -> bool:
        """Keep `1-{{ n }}` from becoming a comment, and the launcher's values from opening anything."""
        for value in self.touching(opening):
            piece = self.piece(value)
            if opening[0] == "--" and self.starts[value] > opening.start() and NUMBER.match(piece.text):
                self.texts[self.spots[value]] = " " + piece.text
                return True
            if piece.launched:
                raise self.refusal(
                    value,
                    "This value comes from the task name, Input or --var, and would open a string or comment."
                    " Outside quotes it must be a plain word or number. Put the tag between quotes.",
                )
        return False

    def find_closing(self, quote: Quote, start: int, end: int) -> tuple[int, int]:
        """Return the span of the mark that closes the text that begins at `start`."""
        position, depth = start, 1
        while token := quote.token.search(self.text, position, end):
            position = token.end()
            value = next((value for value in self.touching(token) if self.is_confined(value, start)), None)
            if value is None:
                depth += (token[0] == quote.nests) - (token[0] in quote.closings)
                if not depth:
                    return token.span()
            elif quote.escapes and self.starts[value] <= token.start():
                position = self.ends[value]
            elif quote.doubles and not quote.backslashes:  # the value stands just after the closing quote
                return token.start(), token.start() + 1
            else:
                raise self.refusal(
                    value,
                    f"This value cannot stay inside its {quote.name}: alone or with the text next to it, it would"
                    " change where that ends. Print it in an ordinary '...' string, or mark it |safe.",
                )
        return end, end

    def enclose(self, quote: Quote, start: int, stop: int, closed: bool) -> None:
        for value in range(bisect_left(self.starts, start), bisect_right(self.ends, stop)):
            if self.origins[value] >= start:
                self.enclosed.add(value)
            if self.is_confined(value, start):
                text = self.piece(value).text
                self.texts[self.spots[value]] = escaped = quote.escape(text)
                if not closed and escaped != text:
                    raise self.refusal(value, f"The {quote.name} around this value is never closed. Close it.")
