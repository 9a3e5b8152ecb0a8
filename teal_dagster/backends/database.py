"""A database's facts, and how it spells names and text."""

from __future__ import annotations

import importlib.util
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from teal_dagster.errors import Cancelled, TealError
from teal_dagster.project.connections import Connection, ConnectionConfig
from teal_dagster.project.model import Model
from teal_dagster.project.resolver import Relation

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_RESERVED = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
    column concurrently constraint create cross default deferrable desc distinct do else end except false fetch for
    foreign freeze from full group having ilike in initially inner intersect into is isnull join lateral leading left
    like limit natural not notnull null offset on only or order outer overlaps placing primary references returning
    right select similar some symmetric table tablesample then to trailing true union unique using variadic verbose
    when where window with
"""


class Database:
    """The part of a backend that its sessions rely on: facts, spelling, config and cancellation."""

    Config: ClassVar[type[ConnectionConfig]]
    #: sqlglot's name for the database's SQL.
    dialect: ClassVar[str]
    reserved_words: ClassVar[frozenset[str]] = frozenset(_RESERVED.split())
    #: Where a table that is named without a schema lies.
    default_schema: ClassVar[str] = "public"
    name_quote: ClassVar[str] = '"'
    #: Whether creating and altering tables can be rolled back.
    transactional_ddl: ClassVar[bool] = True
    #: Whether its drafts follow a profile's `engine` and `order_by`.
    has_layouts: ClassVar[bool] = False
    #: Whether its sessions have a `grants_class`.
    has_grants: ClassVar[bool] = False
    #: Whether a query can cast to every type that a column can have.
    casts_to_any_type: ClassVar[bool] = True
    #: Whether a session holds a file against other processes.
    locks_a_file = False
    #: The extra of teal-dagster that installs the driver, and the driver's module.
    extra: ClassVar[tuple[str, str] | None] = None

    def __init__(self, connection: Connection, root: Path) -> None:
        self.name = connection.name
        self.config: Any = connection.config
        self.root = root
        self.cancelled = threading.Event()
        if self.extra and not importlib.util.find_spec(self.extra[1]):
            raise TealError(
                f"The connection '{self.name}' needs the extra '{self.extra[0]}'. In teal-dagster's folder, run "
                f"`pip install '.[{self.extra[0]}]'`."
            )

    @classmethod
    def stored_name(cls, name: str) -> str:
        """Return the name under which the database stores an object that was named without quotes."""
        return name

    @classmethod
    def index_name(cls, name: str) -> str:
        """Return the name to give an index. Unlike `stored_name`, it must keep long names apart."""
        return cls.stored_name(name)

    @classmethod
    def name_problem(cls, config: Any, stage: str, name: str) -> str | None:
        """Say why a model cannot have this name here, if it cannot."""
        return None

    @classmethod
    def unsupported(cls, model: Model) -> dict[str, str]:
        """Return the keys of a profile that the database cannot honour, each with the rest of a sentence about it."""
        return {}

    @classmethod
    def can_roll_back(cls, script: str) -> bool:
        """Tell whether a transaction can undo a script, given as SQL or as its template."""
        return True

    @classmethod
    def is_reserved(cls, word: str) -> bool:
        return word in cls.reserved_words

    @classmethod
    def relation(cls, schema: str | None, name: str) -> Relation:
        return Relation(schema and cls.stored_name(schema), cls.stored_name(name))

    @classmethod
    def quote(cls, name: str) -> str:
        return cls.name_quote + name.replace(cls.name_quote, cls.name_quote * 2) + cls.name_quote

    @classmethod
    def literal(cls, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    @classmethod
    def spell(cls, *names: str) -> str:
        """Write a name for a template: as Teal prints it, with quotes only where it needs them."""
        return ".".join(name if cls._is_plain(name) else cls.quote(cls.stored_name(name)) for name in names)

    @classmethod
    def spell_stored(cls, name: str) -> str:
        """Write a name that the database reported, with quotes only where it needs them."""
        return name if cls._is_plain(name) and cls.stored_name(name) == name else cls.quote(name)

    @classmethod
    def spell_relation(cls, relation: Relation) -> str:
        return ".".join(cls.spell_stored(name) for name in (relation.schema, relation.name) if name)

    @classmethod
    def _is_plain(cls, name: str) -> bool:
        return bool(_PLAIN_NAME.fullmatch(name)) and not cls.is_reserved(name.lower())

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Name the connection in an error from the block."""
        try:
            yield
        except Cancelled:
            raise
        except (TealError, OSError) as error:
            raise TealError(f"Cannot open the connection '{self.name}': {' '.join(str(error).split())}") from None

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
