"""Compares the working tree with what production and an environment hold, and so decides what each `Ref` reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from teal_dagster.engine.changes.code import code_of
from teal_dagster.engine.changes.marks import digest
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Record
from teal_dagster.engine.task import Task
from teal_dagster.errors import ProjectError
from teal_dagster.project.checks import Check
from teal_dagster.project.findings import Findings
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project
from teal_dagster.teckel.model import OutputModel


class Comparison:
    """Of some models and their ancestors, in a project that is in an environment. Writes nothing."""

    def __init__(self, project: Project, task: Task, names: Iterable[str], notify: Notify) -> None:
        self.project = project
        wanted = reach(names, lambda name: project.models[name].upstreams)
        self.models = [model for name, model in project.built.items() if name in wanted]
        self.code = {model.name: _code(project, model, task) for model in self.models}
        with Run(project.production, task) as production, Run(project, task) as environment:
            theirs = stored_records(production, self.models, notify)
            self.records = stored_records(environment, self.models, notify)
        #: Those whose code is not production's or that production lacks, and their descendants.
        self.affected: set[str] = set()
        for model in self.models:
            if not (self._is_from_this_code(model, theirs[model.name]) and self.affected.isdisjoint(model.upstreams)):
                self.affected.add(model.name)

    def _is_from_this_code(self, model: Model, record: Record) -> bool:
        if record.fingerprint:
            return record.fingerprint.code == self.code[model.name]
        # Built by an earlier release, which knew only the text.
        return record.code_version == model.code_version and not model.uses("ENV", "Env", "Input")

    def placed(self, building: Collection[str] = ()) -> Project:
        """Return the project with each model where it is read, once `building` have been built."""
        ancestry: dict[str, str] = {}
        own: set[str] = set()
        for model in self.models:
            # A table that was built on production's outdated rows is no longer current once newer ones can be had.
            parents = [
                (ancestry.get(name), name in self.affected and name not in own) for name in sorted(model.upstreams)
            ]
            ancestry[model.name] = digest(self.code[model.name], parents)
            if model.name in building or self.records[model.name].ancestry == ancestry[model.name]:
                own.add(model.name)
        outdated = frozenset(name for name in own if self.records[name].ancestry != ancestry[name])
        borrowed = frozenset(self.project.models.keys() - own)
        return replace(self.project, borrowed=borrowed, ancestry=ancestry, outdated=outdated)


def placed_for(
    project: Project, task: Task, nodes: Collection[Model | Check], notify: Notify, building: Collection[str] = ()
) -> Project:
    """Return the project as these models and tests see it, and say what they read that is out of date."""
    if not project.env:
        return project
    read = {name for node in nodes for name in _needs(node)}
    comparison = Comparison(project, task, read, notify)
    placed = comparison.placed(building)
    require_refs(placed, nodes)
    for name in sorted(read & placed.borrowed & comparison.affected):
        notify(f"{name} is read from production, which has not built it from the code in the working tree.")
    return placed


def require_refs(project: Project, nodes: Iterable[Model | Check]) -> None:
    """A table's name in SQL would stay production's, where the environment has its own."""
    findings = Findings()
    for node in nodes:
        own = _needs(node)[0]
        for name, place in project.named_by_hand.get((own, node.name), {}).items():
            if name not in project.borrowed and project.models[name].in_database:
                spelling = "this()" if name == own else f'Ref("{name}")'
                findings.error(
                    place, f"This names production's {name}, also in an environment. Write {{{{ {spelling} }}}}."
                )
    findings.raise_errors()


def _needs(node: Model | Check) -> list[str]:
    return [node.name, *node.upstreams] if isinstance(node, Model) else [node.model, *node.waits_for]


def _code(project: Project, model: Model, task: Task) -> str:
    try:
        return code_of(project, model, task).digest
    except ProjectError:
        # Its own step will report that.
        return model.code_version


def stored_records(run: Run, models: Sequence[Model], notify: Notify = lambda _: None) -> dict[str, Record]:
    """Return each model's record, or an empty one if it has none or its table is gone."""
    project, found = run.project, {model.name: Record() for model in models}
    by_home: defaultdict[str, list[Model]] = defaultdict(list)
    for model in models:
        if isinstance(model, OutputModel):
            from teal_dagster.engine.pipelines.output_files import OutputFiles

            found[model.name] = files.record if (files := OutputFiles(run, model)).parts() else Record()
        else:
            by_home[home_connection(project, model)].append(model)
    for home in (home for home in by_home if run.backend(home).exists()):
        with run.session(home, notify) as session:
            stored, relations = records.peek_all(session, project.env), session.relations()
        for model in by_home[home]:
            key = records.key(project.resolver.relation(model))
            if key in stored and (key in relations or (model.has_side_effects and not model.is_table)):
                found[model.name] = stored[key]
    return found
