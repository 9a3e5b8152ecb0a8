"""Runs the script of a `custom` model inside the model's transaction."""

from __future__ import annotations

from dataclasses import replace

from teal_dagster.engine.changes.marks import Subject
from teal_dagster.engine.materialize.database import DatabaseMaterializer
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.scripts import commits_midway, ends_transaction, run_script
from teal_dagster.engine.state import records
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.errors import TealError
from teal_dagster.loader.combinations import no_rollback
from teal_dagster.project.handover import Handover, handover
from teal_dagster.project.model import ScriptModel
from teal_dagster.project.resolver import Relation


class ScriptMaterializer(DatabaseMaterializer[ScriptModel]):
    runs_alone = has_memory = True

    def publish(self) -> BuildResult:
        profile, session, sql = self.model.profile, self.session, self.sql
        if profile.atomic and not session.backend.can_roll_back(sql.text):
            raise TealError(no_rollback(self.project.connections[self.model.connection].type_name))
        if self.request.blocking_checks and commits_midway(sql):
            raise TealError(
                "The script commits midway, so a blocking test could not hold its rows back. Drop one of them."
            )
        if self.model.hooks and profile.atomic and ends_transaction(sql):
            raise TealError(
                "The script ends its transaction midway, so its hooks cannot share it. Set 'atomic: false'."
            )
        is_read = profile.is_data_framed and self._result_is_read()
        # Otherwise the script may have written to an attached database, and a transaction can write to only one.
        together = is_read or self.record.received or profile.retries or profile.grants
        try:
            with session.transaction():
                with self.hooks.around_rows(), session.scripting(sql.statements()):
                    rows, result = run_script(session, sql, framed=profile.is_data_framed, result_is_read=is_read)
                check_results = self.test()
                if together:
                    self._record(result)
        except TealError as error:
            error.retryable &= profile.atomic and not commits_midway(sql)
            raise
        if not together:
            with session.transaction():
                self._record(result)
        return BuildResult(rows_written=rows, check_results=check_results)

    def batch_request(self, producer: str) -> BatchRequest:
        # Any other script has no table of its own to miss.
        own_table = self.model.manages_own_table
        starts_over = self.before.emptied or (self.is_refresh and not own_table)
        return replace(
            super().batch_request(producer), missing=own_table and not self.draft.stored, starts_over=starts_over
        )

    def describe(self, result: BuildResult) -> BuildResult:
        if not (stored := self.session.kind(self.relation)):
            return result
        columns = {column.name: column.type.name for column in self.session.columns(self.relation)}
        return replace(result, columns=columns, row_count=self.row_count(result) if stored == "table" else None)

    def mark_output(self) -> Subject:
        if self.model.profile.inputs is not None and self.session.kind(self.relation) == "table":
            return super().mark_output()
        self.note(data_version=self.task.uuid)
        return self.written()

    def _record(self, result: Relation | None) -> None:
        table = self.project.resolver.result_table(self.model)
        if result:
            self.keep_side_table(table)
            self.relay(result)
        self.mark_output()
        self.annotate_with_rows()
        records.write(self.session, self.relation, self.record, self.stored_record)
        self.drop_unused_side_tables()
        # Last, since creating a table commits on some databases.
        if result:
            self.fill(table, result)

    def _result_is_read(self) -> bool:
        readers = (node for node in self.project.nodes if self.model.name in node.reads)
        return any(handover(self.project, one, self.model) in (Handover.RESULT, Handover.NEW_ROWS) for one in readers)


MATERIALIZER = ScriptMaterializer
