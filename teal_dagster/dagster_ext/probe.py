"""Finds the translator and the prefix that a project's own definitions.py passes to `teal_definitions`."""

from __future__ import annotations

import ast
import logging
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path

from dagster.components.definitions import LazyDefinitions

from teal_dagster.dagster_ext.names import Names
from teal_dagster.dagster_ext.specs import Specs, on_naming
from teal_dagster.dagster_ext.translator import TealTranslator
from teal_dagster.loader.load import DEFAULT_CONFIG
from teal_dagster.operations.authoring.texts import definitions
from teal_dagster.project.project import Project
from teal_dagster.secrets import mask

_FILE = "definitions.py"


_logger = logging.getLogger("teal_dagster")
_Naming = tuple[Sequence[str], TealTranslator | None]


class _Found(BaseException):
    """Ends the file early, past its own `except Exception`."""


def specs_for(project: Project, warn: Callable[[str], None] = _logger.warning) -> Specs:
    """Return the specs under which the UI shows the project. A file that fails must not stop a build."""
    file = project.root / _FILE
    try:
        if file.is_file() and not _is_stock(file, project):
            with _as_code_location(project.root):
                prefix, translator = _find_naming(file, project)
                return Specs(Names(project, prefix), translator)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{_FILE}:{lines[-1]}" if lines else _FILE
        warn(mask(f"{place}: {type(error).__name__}: {error}\nUntil it loads, history gets the default asset keys."))
    return Specs(Names(project))


def _is_stock(file: Path, project: Project) -> bool:
    tree = ast.parse(file.read_bytes(), _FILE)
    if ast.get_docstring(tree) is not None:
        del tree.body[0]
    return ast.dump(tree) == ast.dump(ast.parse(definitions(project.config_file)))


def _find_naming(file: Path, project: Project) -> _Naming:
    found: list[_Naming] = []

    def listener(names: Names, translator: TealTranslator | None) -> None:
        if names.project.root.resolve() != project.root.resolve():
            return
        if names.project.config_file == project.config_file:
            found.insert(0, (names.prefix, translator))
            raise _Found
        if project.config_file == DEFAULT_CONFIG:
            # `ui` then shows this file, whichever connections it chooses.
            found.append((names.prefix, translator))

    token = on_naming.set(listener)
    try:
        with suppress(_Found):
            for value in runpy.run_path(str(file), run_name=file.stem).values():
                if isinstance(value, LazyDefinitions) and not value.has_context_arg:
                    value()
    finally:
        on_naming.reset(token)
    return found[0] if found else ((), None)


@contextmanager
def _as_code_location(root: Path) -> Iterator[None]:
    """What the file prints stays out of a JSON report, and variables that it sets do not move the run's databases."""
    path, environment = list(sys.path), dict(os.environ)
    sys.path.insert(0, str(root))
    # The command reports the project's warnings itself.
    was_disabled, _logger.disabled = _logger.disabled, True
    try:
        with chdir(root), redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:], _logger.disabled = path, was_disabled
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
