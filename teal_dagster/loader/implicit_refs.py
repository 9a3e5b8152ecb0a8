"""Makes a dependency of each model that SQL names without `Ref`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from teal_dagster.errors import Place, ProjectError
from teal_dagster.project.checks import Check, SqlCheck
from teal_dagster.project.connections import Connection
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import in_order, reach
from teal_dagster.project.model import Model, SqlModel
from teal_dagster.project.plain_query import qualified_tables
from teal_dagster.secrets import remember_if_secret
from teal_dagster.templates import Rendered, Template, Values

_REF = re.compile(r"""\{\{-?\s*(?:(?:Ref|Source)[\s(]+["'][^"']*["'][\s)]*|this(?:\(\))?\s*)-?\}\}""")
_COMPUTED_TABLE = re.compile(r"""\b(?:from|join)\s+["`]?\{[{%]|\}["`]?\.|\.["`]?\{[{%]|\w\{\{""", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_AFTER_FROM = re.compile(r"""--.*|'[^']*'|\b(?:from|join)\s+([\w"`.]+)""", re.IGNORECASE)
_MOMENT = "2000-01-01 00:00:00+00:00"
_STAND_IN = "_teal._model"


def with_implicit_refs(
    models: Mapping[str, Model], checks: Sequence[Check], connections: Mapping[str, Connection], findings: Findings
) -> tuple[dict[str, Model], list[Check], dict[tuple[str, str], dict[str, Place]]]:
    """Return the models (in build order) and the checks, each waiting for what its SQL names, and those names."""
    named: dict[tuple[str, str], dict[str, Place]] = {}
    finder = _Finder(models, connections)
    links: list[tuple[Model | Check, str, str, Place]] = []
    nodes: list[Model | Check] = [*models.values(), *checks]
    for node in nodes:
        own = node.name if isinstance(node, Model) else node.model
        if found := finder.named_by(node):
            named[own, node.name] = found
        links += [(node, own, name, place) for name, place in found.items() if name != own]

    # A blocking test runs in its model's step, so the model waits too. Nothing waits for any other test.
    edges = [(own, name, place) for node, own, name, place in links if isinstance(node, Model) or node.blocking]
    upstreams = _without_circles(models, edges)
    waits: dict[Model | Check, list[str]] = {}
    for node, own, name, place in links:
        if name not in upstreams[own] and (isinstance(node, Model) or node.blocking):
            findings.warn(place, f"This names {name}, which is built after {own}, so it reads an earlier run's rows.")
            continue
        waits.setdefault(node, []).append(name)
        # The Ref of a Python asset is its result, which is not the table.
        if models[name].in_database and models[name].is_built:
            findings.suggest(place, f'{name} is a model, so it is built first. Write {{{{ Ref("{name}") }}}}.')
    return (
        {
            name: replace(model, upstreams=upstreams[name]) if upstreams[name] != model.upstreams else model
            for name, model in models.items()
        },
        [
            replace(one, waits_for=tuple(dict.fromkeys([*one.waits_for, *waits[one]]))) if one in waits else one
            for one in checks
        ],
        named,
    )


def _without_circles(models: Mapping[str, Model], edges: list[tuple[str, str, Place]]) -> dict[str, dict[str, Place]]:
    """Add the edges to the upstreams. Of a circle, leave out one that goes against the order of `models`."""
    upstreams = {name: dict(model.upstreams) for name, model in models.items()}
    rank = {name: position for position, name in enumerate(models)}
    backwards = [(user, used) for user, used, _ in edges if rank[used] > rank[user]]
    for user, used, place in edges:
        upstreams[user].setdefault(used, place)
    if backwards and in_order(upstreams)[1]:
        places = {(user, used): upstreams[user].pop(used) for user, used in dict.fromkeys(backwards)}
        for (user, used), place in places.items():
            if user not in reach([used], upstreams.__getitem__):
                upstreams[user][used] = place
    return upstreams


class _Finder:
    def __init__(self, models: Mapping[str, Model], connections: Mapping[str, Connection]) -> None:
        self.connections = connections
        self.stored: dict[tuple[Hashable, ...], str] = {}
        #: By the first word of a table's name, the first words of the stages that have one.
        self.stages: dict[str, set[str]] = {}
        for model in (model for model in models.values() if model.has_relation):
            self.stored[self._key(connections[model.connection], model.stage, model.table)] = model.name
            self.stages.setdefault(_first_word(model.table), set()).add(_first_word(model.stage))

    def named_by(self, node: Model | Check) -> dict[str, Place]:
        if not isinstance(node, SqlModel | SqlCheck):
            return {}
        connection, template = self.connections[node.connection], node.template
        database = connection.config.database_name()
        schema = (connection.config.stages_are_databases and database) or connection.backend.default_schema
        text = _REF.sub(" ", "\n".join([template.text, *template.included.values()]))
        text = text.replace(template.profile or "", "", 1)
        if not (self._may_name_a_model(text, schema) or _COMPUTED_TABLE.search(text)):
            return {}
        found: dict[str, Place] = {}
        for parts, place in self._tables(template, connection.backend.dialect, schema):
            *catalog, stage, table = [schema, *parts] if len(parts) == 1 else parts
            name = self.stored.get(self._key(connection, stage, table))
            if name and ".".join(catalog).lower() in ("", database.lower()):
                found.setdefault(name, place)
        return found

    def _may_name_a_model(self, text: str, default_schema: str) -> bool:
        """Most SQL names none, and this look is far cheaper than rendering and parsing."""
        words = set(_WORD.findall(text := text.lower()))
        return any(
            stage == _first_word(default_schema) or (stage in words and _qualifier(stage).search(text))
            for table in words & self.stages.keys()
            for stage in self.stages[table]
        )

    def _tables(self, template: Template, dialect: str, default_schema: str) -> Iterator[tuple[list[str], Place]]:
        renderings = _renderings(template, dialect)
        is_complete = bool(renderings) and not template.names.keys() & {"Input", "Var", "TaskID", "InstanceName"}
        for rendered in (one for one in renderings if self._may_name_a_model(one.sql, default_schema)):
            if (plain := qualified_tables(rendered.sql)) is not None:
                yield from ((name.split("."), rendered.place(line)) for name, line in plain.items())
                continue
            from teal_dagster.project.table_names import parse, tables_in  # sqlglot is slow to import

            trees = parse(rendered.sql, dialect)
            is_complete &= bool(trees) and all(tree.key != "command" for tree in trees)
            for table in (table for tree in trees for table in tables_in(tree) if table.name):
                yield [part.name for part in table.parts], rendered.place(table.this.meta.get("line", 1))
        # What only a run can render, or sqlglot cannot parse, is read by its look.
        for piece in () if is_complete else template.plain_texts:
            for found in _AFTER_FROM.finditer(piece.text):
                if "." in (found[1] or ""):
                    line = piece.line + piece.text.count("\n", 0, found.end())
                    yield re.sub('["`]', "", found[1]).split("."), Place(piece.file, line)

    @staticmethod
    def _key(connection: Connection, *names: str) -> tuple[Hashable, ...]:
        return connection.address, *(connection.backend.stored_name(name).lower() for name in names)


def _first_word(name: str) -> str:
    return next(iter(_WORD.findall(name.lower())), "")


@cache
def _qualifier(stage: str) -> re.Pattern[str]:
    """Match a stage's name, given its first word, where a table's name follows."""
    return re.compile(rf"""\b{stage}\b(?:[^"`\n]*["`])?\s*\.""")


def _renderings(template: Template, dialect: str) -> list[Rendered]:
    with suppress(ProjectError):
        return [
            template.render(
                Values(
                    dialect,
                    this=_STAND_IN,
                    ref=lambda _: _STAND_IN,
                    is_incremental=incremental.__bool__,
                    model_fields=lambda: "*",
                    task_id="TaskID",
                    task_uuid="TaskUUID",
                    instance_uuid="InstanceUUID",
                    partition=(_MOMENT, _MOMENT),
                    on_env=remember_if_secret,
                )
            )
            for incremental in ((False, True) if "IsIncremental" in template.names else (False,))
        ]
    return []
