"""Builds one model: takes its turn, renders it, writes and commits."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property

from teal_dagster.backends.base import Relation
from teal_dagster.backends.session import Session
from teal_dagster.backends.types import Column
from teal_dagster.engine import records
from teal_dagster.engine.evolution import Batch, discard_advice, fit
from teal_dagster.engine.failures import blaming
from teal_dagster.engine.indexes import Indexes
from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import Notify, Run, relation_of
from teal_dagster.engine.scripts import run_script
from teal_dagster.errors import TealError
from teal_dagster.project.model import Model
from teal_dagster.project.secrets import mask


@dataclass
class Built:
    sql: str = ""
    #: None for a view, which writes none.
    rows_written: int | None = None
    seconds: float = 0.0


def build(run: Run, model: Model, notify: Notify) -> Built:
    alone_on = model.connection if model.kind == "custom" else None
    with blaming(model.file), run.sessions([model.connection], notify, alone_on=alone_on) as sessions:
        session, relation = sessions[model.connection], relation_of(run.project, model)
        records.prepare(run, session)
        session.create_schema(relation.schema or "")
        with session.turn(relation):
            return _Build(run, model, session, relation).write()


class _Build:
    def __init__(self, run: Run, model: Model, session: Session, relation: Relation) -> None:
        self.started = time.perf_counter()
        self.run, self.model, self.session, self.relation = run, model, session, relation
        self.record = records.read(session, relation)
        self.draft = session.draft_class(session, relation, self._project_view)
        self.indexes = Indexes(self.draft, model, self.record.state.get("indexes", {}) if self.record else {})
        self.refresh = model.name in run.task.full_refresh

    @cached_property
    def has_history(self) -> bool:
        """False while the table is empty too, or a watermark such as max(id) would stay NULL for ever."""
        return self.draft.stored == "table" and not self.refresh and self.session.has_rows(self.relation)

    def write(self) -> Built:
        model, kind = self.model, self.model.kind
        self._protect_history()
        script = render(
            self.run.project,
            model,
            self.run.task,
            is_incremental=lambda: kind == "incremental" and self.has_history,
            model_fields=self._stored_fields,
        )
        built = Built(mask(script.sql.strip()))
        with self.draft.publishing():
            if kind == "custom":
                built.rows_written = run_script(self.session, script)
            else:
                with script.locating(query := script.query()):
                    built.rows_written = self._materialize(query.text)
                self._save_record()
        if kind == "custom":
            # Apart from the script, which may write to an attached database: a transaction can write to only one.
            with self.session.transaction():
                self._save_record()
        built.seconds = time.perf_counter() - self.started
        return built

    def _materialize(self, query: str) -> int | None:
        if self.model.kind == "view":
            self.draft.replace_view(query)
            return None
        if self.model.kind == "incremental" and self.has_history:
            return self._increment(Batch.of(self.session, query))
        rows = self.draft.replace_table(query, self.indexes.own)
        self._create_indexes()
        return rows

    def _increment(self, batch: Batch) -> int:
        change = fit(self.draft, self.model, batch, self._columns())
        outdated = self.indexes.outdated()
        if change.added or change.retyped or outdated:
            # The query may read the table itself, as it stood.
            batch.staged()
            self.draft.alter(change.added, change.retyped, outdated)
        self._create_indexes()
        return self.draft.append(batch.columns, batch.query)

    def _create_indexes(self) -> None:
        if self.indexes.wanted:
            self.indexes.create_missing(self._columns())

    def _protect_history(self) -> None:
        was_incremental = self.record and self.record.materialization == "incremental"
        if was_incremental and self.model.kind != "incremental" and self.has_history:
            raise TealError(
                f"{self.model.name} was last built as incremental, and its profile now says {self.model.kind}. To keep "
                f"the history, set 'materialization: incremental'. {discard_advice(self.draft, self.model)}"
            )

    def _save_record(self) -> None:
        state = {"indexes": self.indexes.state} if self.indexes.wanted else {}
        record = records.Record(self.model.kind, self.model.code_version, state)
        records.write(self.session, self.relation, record, self.record)

    def _columns(self) -> list[Column]:
        return self.session.columns(self.draft.relation)

    def _stored_fields(self) -> str:
        columns = self._columns() if self.draft.stored else []
        return ", ".join(self.session.backend.spell_stored(column.name) for column in columns)

    def _project_view(self, relation: Relation) -> str | None:
        return None
