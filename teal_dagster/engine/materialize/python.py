"""Runs Python assets."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
import traceback
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teal_dagster.backends.base import Relation
from teal_dagster.engine.checks.runner import CheckRunner
from teal_dagster.engine.failures import errors_in
from teal_dagster.engine.results import BuildRequest, BuildResult
from teal_dagster.engine.run import Run
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.state.record import Record, SavedResult
from teal_dagster.engine.transfer.batch_store import BatchStore
from teal_dagster.engine.transfer.delivery import BatchRequest
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.transfer.upstreams import Upstream, load_arrow, receipts, started_over
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import PythonAssetError, TealError, did_you_mean
from teal_dagster.project.files import MODELS
from teal_dagster.project.handover import Handover, handovers, relays
from teal_dagster.project.model import Model
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.secrets import mask, masking_prints

if TYPE_CHECKING:
    from teal_dagster.engine.result_store import ResultFile

Executor = Callable[["TaskContext", ModelProfile], object]


class RawProfile(ModelProfile):
    stage: str


class TaskContext:
    """The first argument of a Python asset's `execute(ctx, profile)`.

    Attributes:
        task_id: The task's name. `task_uuid`, `instance_name` and `instance_uuid` are as in templates.
        input: Each upstream's name to its rows as a pandas DataFrame, loaded on first use, or to the other value
            that a Python upstream returned. For an asset with no upstream, `{"start": <the input data>}`.
        log: Writes to the run's log.
    """

    def __init__(self, run: Run, model: Model, inputs: Mapping[str, Any], log: logging.Logger) -> None:
        self.task_id = self.instance_name = run.task.name
        self.task_uuid, self.instance_uuid = run.task.uuid, run.task.instance_uuid
        self.log = log
        self.input: Mapping[str, Any] = inputs if inputs else {"start": run.task.input}
        self._run, self._model = run, model

    @contextmanager
    def connection(self, name: str) -> Iterator[Any]:
        """Lend the driver's own connection. An open transaction of a DB-API driver commits when the block ends."""
        known = self._run.project.connections
        if name not in known:
            raise TealError(f"No connection is named '{name}'.{did_you_mean(name, known)}")
        # Inputs may be read inside the block, and files must be locked in order.
        with self._run.sessions([name, *_input_files(self._run, self._model)], self.log.warning) as sessions:
            with sessions[name].driver_connection() as connection:
                yield connection


class _Input(Mapping[str, Any]):
    def __init__(self, run: Run, model: Model, sources: Mapping[str, Upstream], before: Record) -> None:
        self._model, self._sources, self._before = model, sources, before
        self._starts_over = model.refreshable and model.name in run.task.full_refresh
        self._how = handovers(run.project, model)
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        import pyarrow as pa

        from teal_dagster.engine.result_store import as_data_frame

        if name not in self._sources:
            raise KeyError(f"{name} is not among the raw_upstreams of {self._model.name}: {', '.join(self)}")
        if name not in self._loaded:
            claim = BatchRequest(self._model, self._before.received.get(name), starts_over=self._starts_over)
            value = self._sources[name].to_python(self._how[name], claim)
            self._loaded[name] = as_data_frame(value) if isinstance(value, pa.Table) else value
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def run_python(run: Run, order: BuildRequest, log: logging.Logger, executor: Executor | None) -> BuildResult:
    model, built = order.model, BuildResult()
    sources = {name: order.sources[name] for name in model.reads}

    def enforce(result: ResultFile) -> None:
        built.columns = {field.name: str(field.type) for field in result.reader.schema}
        if order.gate:
            gate = CheckRunner(run, order.gate, order.sources, gate=True)
            with run.sessions(gate.connections, log.warning) as sessions:
                gate.fetch(sessions)
                session = sessions[model.connection]
                order.check_results = gate.enforce(
                    load_arrow(session, "_teal_result", result.reader) if result.is_frame else None
                )

    started = time.perf_counter()
    log.addFilter(_masking)
    fields: dict[str, Any] = {"name": model.table, "stage": model.stage, "connection": model.connection}
    profile = RawProfile.model_construct(**dict(model.profile) | fields)
    with errors_in(model.file), working_in(run.project.root), _turn(run, model, log):
        result = PythonResult(run, model, log.warning)
        before = result.record if model.name in relays(run.project) else Record()
        with _own_traceback(), masking_prints():
            execute = executor or _load(run.project.root, model)
            context = TaskContext(run, model, _Input(run, model, sources, before), log)
            saved, built.rows_written = result.save(execute(context, profile), enforce)
        _publish(result, saved, sources, before)
        for source in sources.values():
            source.acknowledge(model)
    built.row_count, built.seconds = built.rows_written, time.perf_counter() - started
    return built


def _publish(result: PythonResult, saved: SavedResult, sources: Mapping[str, Upstream], read: Record) -> None:
    """Make a saved file the newest result. For a relay, its batch and its receipts are stored in the same step."""
    run, model = result.run, result.model
    record = Record(materialization=model.kind, code_version=model.code_version, result=saved)
    with run.session(result.connection, result.notify) as session:
        records.prepare(run, session)
        with session.turn(result.relation):
            before = records.read(session, result.relation)
            is_relay, query = model.name in relays(run.project), None
            if is_relay and before and before.received != read.received:
                raise TealError("Another run took the same new rows meanwhile, so this result was not stored.")
            if is_relay and saved.kind == "frame":
                with run.kept.open(saved.path) as kept:
                    assert kept
                    query = f"SELECT * FROM {session.sql(load_arrow(session, '_teal_relayed', kept.reader))}"
            with session.transaction():
                ledger = BatchStore(run.project, session, model, before)
                if is_relay:
                    # One that returns no frame to SQL writes its relation itself, and is read like a table.
                    to_python = any(run.project.models[name].kind == "raw" for name in ledger.keys)
                    relaying = ledger.log or saved.kind == "frame" or (saved.kind == "value" and to_python)
                    record = record.changed(
                        received=receipts(sources, handovers(run.project, model), read),
                        batch_log=ledger.relay(query, starts_over=started_over(sources)) if relaying else None,
                    )
                records.write(session, result.relation, record, before)
    result.remove_replaced(before, saved)


def _input_files(run: Run, model: Model) -> list[str]:
    producers = (run.project.models[name] for name in model.reads)
    homes = (home_connection(run.project, one) for one in producers if not one.output)
    return [name for name in homes if run.backend(name).locks_a_file]


@contextmanager
def _turn(run: Run, model: Model, log: logging.Logger) -> Iterator[None]:
    """Keep two runs from handing the function the same new rows."""
    project, files = run.project, _input_files(run, model)
    batched = (project.models[name] for name, how in handovers(project, model).items() if how is Handover.NEW_ROWS)
    homes = {home_connection(project, producer) for producer in batched}
    servers = sorted(homes - set(files))
    with contextlib.ExitStack() as stack:
        if servers:
            sessions = stack.enter_context(run.sessions([servers[0], *files], log.warning))
            stack.enter_context(sessions[servers[0]].turn(Relation(model.stage, f"{model.table} (input)")))
        elif homes:
            # A run holds a file from its first session on.
            with run.sessions(homes, log.warning):
                pass
        yield


def _masking(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    if record.exc_info:
        # Dagster formats a traceback after the filters have run.
        record.msg += "\n" + mask("".join(traceback.format_exception(*record.exc_info)).rstrip())
        record.exc_info = None
    return True


@contextmanager
def _own_traceback() -> Iterator[None]:
    try:
        yield
    except TealError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), contextlib.__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise PythonAssetError(mask("".join(report.format()).rstrip()), error) from None


def _load(root: Path, model: Model) -> Executor:
    if model.python is None:
        raise TealError(
            f"The raw asset {model.name} has no function. Write `def execute(ctx, profile)` in "
            f"{MODELS}/{model.stage}/{model.table}.py."
        )
    # As part of a package, so that `from . import helper` finds the file beside it.
    package = types.ModuleType(f"_teal_stage_{zlib.crc32(str(root / model.stage).encode()):x}")
    package.__path__ = [str((root / model.file).parent)]
    sys.modules.setdefault(package.__name__, package)
    module = types.ModuleType(f"{package.__name__}.{model.table}")
    module.__file__, module.__package__ = str(root / model.file), package.__name__
    sys.modules[module.__name__] = module
    exec(compile(model.python, module.__file__, "exec", dont_inherit=True), vars(module))
    execute: Executor | None = vars(module).get("execute")
    if not callable(execute):
        raise TealError("The file has no function `execute(ctx, profile)`.")
    return execute
