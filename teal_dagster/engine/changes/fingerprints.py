"""Takes the fingerprint of a model or a test, and says how it differs from the last."""

from __future__ import annotations

import re
import time
from functools import cached_property
from typing import Any

from teal_dagster.engine.changes.analysis import analyse
from teal_dagster.engine.changes.code import Code, code_of
from teal_dagster.engine.changes.marks import Effort, Files, StoredTable, Subject, digest
from teal_dagster.engine.changes.subjects import Reads, Subjects
from teal_dagster.engine.state.record import Analysis, Fingerprint
from teal_dagster.engine.task import Task
from teal_dagster.errors import ProjectError
from teal_dagster.project.checks import Check, FreshnessCheck
from teal_dagster.project.model import Model
from teal_dagster.project.partitions import Window, window_names
from teal_dagster.project.paths import FILE_NAME
from teal_dagster.teckel.model import OutputModel


class Fingerprinter:
    """For one model or test, as things stand before it runs."""

    def __init__(
        self, subjects: Subjects, node: Model | Check, before: Fingerprint | None, window: Window | None
    ) -> None:
        self.subjects, self.project, self.task = subjects, subjects.project, subjects.run.task
        self.node, self.before = node, before
        self.declared = node.profile.inputs if isinstance(node, Model) else None
        self.is_partitioned = isinstance(node, Model) and bool(node.profile.partition_by)
        if self.project.partitions and (self.is_partitioned or any(map(window_names, node.templates))):
            window = window or self.project.partitions.everything()
            # A second short, so that a partition that was built incomplete does not cover the complete one.
            end = window.end.timestamp() - (self.is_partitioned and not window.is_complete)
            self.window: tuple[float, float] | None = window.start.timestamp(), end
        else:
            self.window = None

    @cached_property
    def code(self) -> Code:
        return code_of(self.project, self.node, self.task)

    @cached_property
    def analysis(self) -> Analysis:
        node = self.node
        if self.before and self.before.code == self.code.digest:
            return self.before.analysis
        if isinstance(node, OutputModel):
            return _of_pipeline(node)
        dialect = self.project.connections[node.connection].backend.dialect
        parts = [analyse(query, dialect) for query in self.code.queries]
        copies = {self.project.resolver.copy_name(self.project.models[name]).lower() for name in node.reads}
        return Analysis(
            tables=tuple(
                sorted({name for one in parts for name in one.tables if ".".join(name).lower() not in copies})
            ),
            files=tuple(sorted({path for one in parts for path in one.files})),
            unknown_functions=tuple(sorted({name for one in parts for name in one.unknown_functions})),
            doubt=next((one.doubt for one in parts if one.doubt), ""),
            uses_task=any(one.uses_task for one in parts),
        )

    @cached_property
    def reads(self) -> Reads:
        node, reads, models = self.node, Reads(), self.project.models
        by_hooks = node.hook_refs if isinstance(node, Model) else ()
        for name in dict.fromkeys([*node.reads, *by_hooks, *(one for one in self.declared or () if one in models)]):
            self.subjects.of_model(node, models[name], reads)
        if isinstance(node, Model) and node.uses("this") and not (node.is_incremental or node.has_side_effects):
            self.subjects.of_table(node.connection, self.project.resolver.parts(node), reads)
        self.subjects.of_sql(node.connection, "\n".join(self.code.queries), self.analysis, reads)
        for name in (one for one in self.declared or () if one not in models):
            if _is_path(name):
                reads.subjects[name] = Files.matching(name, self.project.root)
            else:
                self.subjects.of_table(node.connection, name.split("."), reads)
        return reads

    @property
    def settings(self) -> str:
        connection = self.project.connections[self.node.connection]
        zone = self.project.partitions.timezone if self.window and self.project.partitions else time.tzname
        return digest(connection.config.model_dump(include={"init_sql", "extensions"}), zone)

    @property
    def task_mark(self) -> str:
        if not (self.code.follows_task or self.analysis.uses_task):
            return ""
        uses_ids = any(one.names.keys() & {"TaskUUID", "InstanceUUID"} for one in self.node.templates)
        return digest(self.task.name, uses_ids and self.task.uuid)

    @property
    def is_followed(self) -> bool:
        """False for code that may read anything, unless its author has said what."""
        return self.declared is not None or not (isinstance(self.node, Model) and self.node.has_side_effects)

    def take(self, effort: Effort) -> Fingerprint | None:
        """Called before anything is read, so that a change meanwhile shows next time."""
        try:
            return self._take(effort)
        except ProjectError:
            # In a form of its SQL that this run does not use.
            return None

    def _take(self, effort: Effort) -> Fingerprint:
        if not self.is_followed:
            return Fingerprint(code=self.code.digest)
        return Fingerprint(
            code=self.code.digest,
            analysis=self.analysis,
            settings=self.settings,
            task=self.task_mark,
            window=self.window,
            inputs={name: subject.marks(effort) for name, subject in self.reads.subjects.items()},
        )

    def difference(self, own: Subject | None = None) -> str | None:
        """Say why it must run, or return None if it is up to date. `own` is what it wrote."""
        before = self.before
        if isinstance(self.node, FreshnessCheck):
            return "reads the clock"
        if not self.is_followed:
            return "is a script or Python, and its profile has no 'inputs'"
        if not before:
            return "has no fingerprint yet"
        if before.code != self.code.digest:
            return "its SQL or its profile changed" if self.code.queries else "its code or its profile changed"
        if before.settings != self.settings:
            return "its connection's settings or the time zone changed"
        if before.task != self.task_mark:
            return "depends on the task's name"
        if not self._covers(before.window):
            return "has another window"
        if self.declared is None:
            if self.reads.doubts:
                return self.reads.doubts[0]
            if name := self.subjects.impure_call(self.reads):
                return f"calls {name}()"
        return self._other_input(before) or self._other_output(before, own)

    def _covers(self, built: tuple[float, float] | None) -> bool:
        if self.is_partitioned and built and self.window:
            return built[0] <= self.window[0] and self.window[1] <= built[1]
        return built == self.window

    def _other_input(self, before: Fingerprint) -> str | None:
        for name, subject in self.reads.subjects.items():
            if not (recorded := before.inputs.get(name)):
                # The author vouches for the rest.
                if self.declared is not None and name not in self.declared and not subject.marks(Effort.FULL):
                    continue
                return f"reads {name}, whose state was not recorded"
            if not subject.matches(recorded):
                return f"{name} has other {'contents' if isinstance(subject, Files) else 'rows'}"
        return None

    def _other_output(self, before: Fingerprint, own: Subject | None) -> str | None:
        if own is None or (before.output and own.matches(before.output)):
            return None
        if before.output:
            return "what it built was changed or removed"
        node = self.node
        assert isinstance(node, Model)
        # To append the same rows again would mend nothing.
        if node.appends and not node.uses("this") and isinstance(own, StoredTable) and own.is_large:
            return None
        return None if node.has_side_effects else "the state of its table was not recorded"


def _is_path(name: str) -> bool:
    return bool(re.search(r"[/*?]", name) or FILE_NAME.fullmatch(name))


def _of_pipeline(model: OutputModel) -> Analysis:
    paths = {node.file.path for node in model.pipeline.needed_for(model.output.source) if node.file}
    remote = {path for path in paths if "://" in path}
    return Analysis(files=tuple(sorted(paths - remote)), doubt="reads a remote file" if remote else "")


def with_output(fingerprint: Fingerprint | None, marks: str, run_id: str, *, is_view: bool = False) -> dict[str, Any]:
    """Return the fields of a record for a finished build. A view's rows follow its definition and all below it."""
    parts = [marks, *(fingerprint.inputs.values() if fingerprint and is_view else ())]
    version = digest([one.split()[0] for one in parts]) if fingerprint and all(parts) else run_id
    return {"fingerprint": fingerprint and fingerprint.changed(output=marks), "data_version": version}


def effort_for(task: Task, *, is_increment: bool = False) -> Effort:
    return Effort.FULL if task.only_changed else Effort.LEAST if is_increment else Effort.MODEST
