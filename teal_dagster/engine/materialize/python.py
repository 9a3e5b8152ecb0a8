"""Runs a Python asset and stores what it returns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from teal_dagster.backends.session import Session
from teal_dagster.backends.shared_file import SharedFile
from teal_dagster.engine.changes.fingerprints import Fingerprinter
from teal_dagster.engine.changes.marks import Versioned
from teal_dagster.engine.changes.subjects import Subjects
from teal_dagster.engine.materialize.base import Materializer
from teal_dagster.engine.result_store import ResultDraft
from teal_dagster.engine.results import BuildResult
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection, new_record
from teal_dagster.engine.state.record import Record, SavedResult
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.transfer.rows import ArrowRows
from teal_dagster.engine.user_code import PythonInputs, TaskContext, call, input_files, running_user_code
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import TealError
from teal_dagster.project.handover import Handover, relays
from teal_dagster.project.model import RawModel
from teal_dagster.project.resolver import Relation


class PythonMaterializer(Materializer[RawModel]):
    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep two runs from handing the function the same new rows."""
        project, model, files = self.project, self.model, input_files(self.run, self.model)
        batched = (project.models[name] for name, how in self.inputs.how.items() if how is Handover.NEW_ROWS)
        homes = {home_connection(project, producer) for producer in batched}
        with working_in(project.root), ExitStack() as stack:
            if servers := sorted(homes - set(files)):
                sessions = stack.enter_context(self.run.sessions([servers[0], *files], self.log.warning))
                schema, name = project.resolver.parts(model)
                stack.enter_context(sessions[servers[0]].turn(Relation(schema, f"{name} (input)")))
            elif homes:
                # A run holds a file from its first session on.
                stack.enter_context(SharedFile.not_lending())
                with self.run.sessions(homes, self.log.warning):
                    pass
            yield

    @classmethod
    def why_due(cls, subjects: Subjects, model: RawModel) -> str | None:
        record, own = subjects.record(model), None
        if model.profile.inputs is not None and model.python is not None:
            stored = PythonResult(subjects.run, model, lambda _: None)
            stored.record = record
            own = Versioned(stored.exists and record.data_version)
        elif model.profile.inputs is not None:
            return "has its function outside the project"
        return Fingerprinter(subjects, model, record.fingerprint, None).difference(own)

    def unchanged(self) -> BuildResult | None:
        with self._subjects() as subjects:
            if self.request.executor or self.why_due(subjects, self.model):
                return None
            return BuildResult(data_version=subjects.record(self.model).data_version, unchanged=True)

    @contextmanager
    def _subjects(self) -> Iterator[Subjects]:
        model, models = self.model, self.project.models
        named = [models[name] for name in (*model.reads, *(model.profile.inputs or ())) if name in models]
        names = {name for one in (model, *named) for name in (one.connection, home_connection(self.project, one))}
        with self.run.sessions(names if model.profile.inputs is not None else (), self.log.warning) as sessions:
            yield Subjects(self.run, sessions)

    def write(self) -> BuildResult:
        stored, is_relay = PythonResult(self.run, self.model, self.log.warning), self.model.name in relays(self.project)
        before = stored.record if is_relay else Record()

        with self._subjects() as subjects:
            fingerprint = Fingerprinter(subjects, self.model, None, None).take(self.effort)

        def batch_request(producer: str) -> BatchRequest:
            return BatchRequest(
                self.model, before.received.get(producer), starts_over=self.is_refresh, received=before.received
            )

        context = TaskContext(self.run, self.model, PythonInputs(self.inputs, batch_request), self.log)
        with ExitStack() as stack:
            # A returned reader runs the user's code as it is read.
            with running_user_code(self.log):
                value = call(self.project.root, self.model, context, self.request.executor)
                draft, saved = stack.enter_context(stored.draft(value))
            result = self._test(draft)
            # What returns nothing has its effects elsewhere.
            version = self.run.task.uuid if saved.kind == "none" else saved.digest
            record = new_record(
                self.project,
                self.model,
                result=saved,
                fingerprint=fingerprint and fingerprint.changed(output=Versioned(version).marks(self.effort)),
                data_version=version,
            )
            self._publish(stored, draft, record, before if is_relay else None)
        # Under the lock, since for most functions this is the only receipt.
        self.inputs.deliveries.acknowledge()
        return replace(result, data_version=version)

    def _test(self, draft: ResultDraft) -> BuildResult:
        columns = {field.name: str(field.type) for field in draft.reader.schema}
        result = BuildResult(rows_written=draft.rows, row_count=draft.rows, columns=columns)
        if not self.request.blocking_checks:
            return result
        with self.run.sessions(self.checks.connections, self.log.warning) as sessions:
            self.checks.fetch(sessions)
            session = sessions[self.model.connection]
            rows = ArrowRows(draft.reader).copy_to(session, "_teal_result") if draft.is_frame else None
            return replace(result, check_results=self.checks.enforce(rows))

    def _publish(self, stored: PythonResult, draft: ResultDraft, record: Record, relay_read: Record | None) -> None:
        """Make a saved file the newest result. For a relay, its batch and its receipts are stored in the same step."""
        model, deliveries = self.model, self.inputs.deliveries
        saved = record.result
        assert saved
        with self.run.session(stored.connection, self.log.warning) as session:
            records.prepare(self.run, session)
            with session.turn(stored.relation):
                before = records.read(session, stored.relation)
                if relay_read and before and before.received != relay_read.received:
                    raise TealError("Another run took the same new rows meanwhile, so this result was not stored.")
                draft.publish()
                query = self._loaded(session, saved) if relay_read else None
                with session.transaction():
                    if relay_read:
                        store = BatchStore(self.project, session, model, before)
                        # One that returns no frame to SQL writes its relation itself, and is read like a table.
                        to_python = any(self.project.models[name].language == "python" for name in store.keys)
                        relaying = store.log or query or (saved.kind == "value" and to_python)
                        log = store.relay(query, starts_over=deliveries.started_over) if relaying else None
                        record = record.changed(received=deliveries.receipts(relay_read), batch_log=log)
                    records.write(session, stored.relation, record, before)
                stored.remove_others(saved)

    def _loaded(self, session: Session, saved: SavedResult) -> str | None:
        with self.run.result_store.open(saved.path) as file:
            if not (file and file.is_frame):
                return None
            return f"SELECT * FROM {session.sql(ArrowRows(file.reader).copy_to(session, '_teal_relayed'))}"


MATERIALIZER = PythonMaterializer
