"""Splits SQL into statements without changing them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sqlglot import Dialect, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from teal_dagster.backends.database import Database

_LONE_QUERY = re.compile(r"\s*((select|with)\b[^;]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Statement:
    #: Without its semicolon. It may end in a comment.
    text: str
    #: The line of the script on which it begins.
    line: int
    #: Its first few words, in capitals.
    words: tuple[str, ...]


def is_query(statement: Statement) -> bool:
    return statement.words[0] in ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "(")


def split(script: str, dialect: str) -> list[Statement]:
    # Most SQL is one query, and tokenizing it would take longer than running it.
    if query := _LONE_QUERY.fullmatch(script):
        return [Statement(query[1].rstrip(), script.count("\n", 0, query.start(1)) + 1, (query[2].upper(),))]
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(script)
    except TokenError:
        # The database will say what is wrong with it, or knows better. Its first word says nothing of the rest.
        return [Statement(script.rstrip().rstrip(";"), 1, ("",))]
    statements, current, depth = [], list[Token](), 0
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON and depth <= 0:
            statements += [_statement(script, current, token.start)] if current else []
            current, depth = [], 0
        else:
            depth += _nesting(token, current)
            current.append(token)
    return statements + ([_statement(script, current, len(script))] if current else [])


def _nesting(token: Token, before: list[Token]) -> int:
    """A semicolon ends nothing inside parentheses or a BEGIN ATOMIC body."""
    if token.token_type is TokenType.VAR and token.text.upper() == "ATOMIC":
        return int(bool(before) and before[-1].token_type is TokenType.BEGIN)
    return {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}.get(token.token_type, 0)


def _statement(script: str, tokens: list[Token], end: int) -> Statement:
    start = tokens[0].start
    words = " ".join(token.text for token in tokens[:4]).upper().split()
    return Statement(script[start:end].rstrip(), script.count("\n", 0, start) + 1, tuple(words))


def init_statements(backend: Database) -> list[Statement]:
    return [statement for script in backend.config.init_sql for statement in split(script, backend.dialect)]
