"""Loads templates and renders them."""

from __future__ import annotations

import posixpath
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import jinja2

from teal_dagster.errors import Place, Problem, ProjectError, TealError
from teal_dagster.templates.escaping import escaped
from teal_dagster.templates.functions import unknown_variable
from teal_dagster.templates.macros import Macros
from teal_dagster.templates.output import collect
from teal_dagster.templates.sandbox import define_macros, load
from teal_dagster.templates.source import Source, split
from teal_dagster.templates.state import Rendering, Values, current
from teal_dagster.templates.survey import TOO_NESTED, survey
from teal_dagster.templates.text import Kind, Piece, Refusal


@dataclass(frozen=True)
class Rendered:
    """SQL that knows where each of its lines was written."""

    sql: str
    _file: str = field(repr=False)
    _pieces: Sequence[Piece] = field(repr=False)

    def place(self, sql_line: int) -> Place:
        """Return the file and line of the first thing on a line of `sql`, counted from 1."""
        return self._places[max(1, min(sql_line, len(self._places))) - 1] if self._places else Place(self._file, 1)

    @cached_property
    def _places(self) -> list[Place]:
        places: list[Place] = []
        line, is_blank = 0, True
        for piece in self._pieces:
            for offset, text in enumerate(piece.text.split("\n")):
                if offset:
                    line, is_blank = line + 1, True
                if is_blank:
                    places[line:] = [Place(piece.file, piece.line + offset * (piece.kind is Kind.SQL))]
                    is_blank = not text.strip()
        return places


@dataclass(frozen=True, eq=False)
class Template:
    """A parsed file. `refs`, `env_reads`, `names` and `included` cover every branch and every included file."""

    file: str
    text: str
    profile: str | None
    profile_line: int
    refs: Mapping[str, Place]
    #: For the refs that ask only for newer rows, the column that tells.
    since: Mapping[str, str]
    env_reads: Mapping[str, str]
    names: Mapping[str, Place]
    included: Mapping[str, str]
    problems: tuple[Problem, ...]
    _sources: Mapping[str, Source] = field(repr=False)
    _links: Mapping[tuple[str, str], str] = field(repr=False)
    _variables: Mapping[str, object] = field(repr=False)
    _macros: Mapping[str, str] = field(repr=False)

    @property
    def plain_texts(self) -> list[Piece]:
        """What stands outside the tags, in every branch and every included file."""
        return [piece for source in self._sources.values() for piece in source.texts.values()]

    def render(self, values: Values) -> Rendered:
        """Return the SQL, or raise ProjectError. A TealError from one of the callbacks passes through."""
        if self.problems:
            raise ProjectError(self.problems)
        rendering = Rendering(values, self._sources, self._links, self.refs, self._variables)
        token = current.set(rendering)
        try:
            if self._macros:
                define_macros(self._macros)
            template = load("")
            pieces = collect(template.root_render_func(template.new_context())).pieces  # type: ignore[arg-type]
            pieces = escaped(pieces, values.dialect)
            return Rendered("".join(piece.text for piece in pieces), self.file, pieces)
        except TealError:
            raise
        except Exception as error:
            problem = Problem(self._place_of(error), _explain(error, rendering.has_read_env))
        finally:
            current.reset(token)
        # Raised out here so that it does not carry the original, whose text may quote a secret.
        raise ProjectError(_naming(self.file, [problem]))

    def _place_of(self, error: Exception) -> Place:
        if isinstance(error, jinja2.TemplateSyntaxError):
            return self._sources[error.name or ""].place(error.lineno)
        place = Place(self.file, 1)
        for frame, line in traceback.walk_tb(error.__traceback__):
            if template := frame.f_globals.get("__jinja_template__"):
                place = self._sources[template.name].place(template.get_corresponding_lineno(line))
        return place


def _explain(error: Exception, has_read_env: bool) -> str:
    if isinstance(error, RecursionError | SyntaxError):  # Python compiles at most 20 nested blocks
        return TOO_NESTED
    if isinstance(error, Refusal | jinja2.UndefinedError | jinja2.TemplateSyntaxError):
        return str(getattr(error, "message", error)).rstrip(".") + "." * (not str(error).endswith("?"))
    # Python's own messages often quote the value that they could not use.
    detail = type(error).__name__ if has_read_env else f"{type(error).__name__}: {error}"
    return f"This tag cannot be computed ({detail}). Check the types and the number of its arguments."


def _naming(file: str, problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Return the problems in order. One in an included file also names the template that led there."""
    return tuple(
        problem if problem.place.file == file else Problem(problem.place, f"{problem.message} (Used by {file}.)")
        for problem in sorted(problems)
    )


class Templates:
    """The templates of one project. `read` gives a file's text by its relative path, or raises ProjectError."""

    def __init__(
        self,
        root: Path,
        read: Callable[[str], str],
        variables: Mapping[str, object] | None = None,
        macro_files: Sequence[str] = (),
    ) -> None:
        """Without `variables`, the names that are given to Var are not checked."""
        self._variables = variables
        self._macros = Macros(lambda: self._readable(macro_files))
        self._root = root.resolve()
        self._read = read
        self._included: dict[str, Source] = {}  # threads may both fill an entry, with equal values

    def parse(self, file: str, text: str) -> Template:
        """Return the template. Its mistakes are in `problems`, and are not raised."""
        source = split(file, text)
        found = survey(source, self._find, self._macros)
        for name, place in found.variables.items():
            if self._variables is not None and name not in self._variables:
                found.problems.add(Problem(place, unknown_variable(name, self._variables)))
        return Template(
            file=file,
            text=text,
            profile=source.profile,
            profile_line=source.profile_line,
            refs=found.refs,
            since={name: column for name, column in found.since.items() if column},
            env_reads=found.env_reads,
            names=found.names,
            included={name: other.text for name, other in found.sources.items() if name},
            problems=_naming(file, found.problems),
            _sources=found.sources,
            _links=found.links,
            _macros=found.macro_files,
            _variables=self._variables or {},
        )

    def _readable(self, files: Iterable[str]) -> Iterator[Source]:
        for file in files:
            # The caller reports a file that cannot be read.
            with suppress(ProjectError):
                yield split(file, self._read(file))

    def _find(self, name: str, including: str) -> Source:
        reasons = []
        # pongo2 looks for an include within an include next to the file that asks for it.
        for folder in dict.fromkeys(("", posixpath.dirname(including))):
            file = posixpath.normpath(posixpath.join(folder, name))
            if file not in self._included and self._is_inside(file):
                try:
                    self._included[file] = split(file, self._read(file))
                except ProjectError as error:
                    reasons.append(" ".join(problem.message for problem in error.problems))
            if file in self._included:
                return self._included[file]
        if not reasons:
            raise Refusal(f"{name!r} is not inside the project's folder. Give a path relative to that folder.")
        raise FileNotFoundError(f"Cannot include {name!r}, a path from the project's folder: {reasons[0]}")

    def _is_inside(self, file: str) -> bool:
        if file.startswith(("/", "../")) or not file.isprintable():
            return False
        try:
            return (self._root / file).resolve().is_relative_to(self._root)
        except (OSError, RuntimeError):  # a loop of symbolic links
            return False
