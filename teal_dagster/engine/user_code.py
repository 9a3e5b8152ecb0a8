"""Calls a Python asset's function, and gives it its context."""

from __future__ import annotations

import contextlib
import logging
import sys
import traceback
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from teal_dagster.engine.run import Run, backend_class
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.task import variables_of
from teal_dagster.engine.transfer.batch_requests import BatchRequest
from teal_dagster.engine.transfer.inputs import Inputs
from teal_dagster.errors import PythonAssetError, TealError, did_you_mean
from teal_dagster.project.loaded import PythonModel
from teal_dagster.project.model import Model, RawModel
from teal_dagster.project.paths import MODELS
from teal_dagster.project.profiles import ModelProfile
from teal_dagster.secrets import mask, masking_prints

Executor = Callable[["TaskContext", ModelProfile], object]


class RawProfile(ModelProfile):
    stage: str


class Partition(NamedTuple):
    """From `start` up to but without `end`, both in the partitions' time zone."""

    start: datetime
    end: datetime


class TaskContext:
    """The first argument of a Python asset's `execute(ctx, profile)`.

    Attributes:
        task_id: The task's name. `task_uuid`, `instance_name` and `instance_uuid` are as in templates.
        input: Each upstream's name to its rows as a pandas DataFrame, loaded on first use, or to the other value
            that a Python upstream returned. For an asset with no upstream, `{"start": <the input data>}`.
        vars: Each variable's name to its value in this run.
        log: Writes to the run's log.
        env: The environment's name, or "" in production.
        this: The name of the model's table, for SQL.
        is_incremental: Whether the returned rows are added to rows that are stored, as `IsIncremental()` in SQL.
        partition: With `partition_by`, the `start` and `end` of the window that is being built. Otherwise None.
    """

    def __init__(self, run: Run, model: Model, inputs: Mapping[str, Any], log: logging.Logger) -> None:
        self.task_id = self.instance_name = run.task.name
        self.task_uuid, self.instance_uuid = run.task.uuid, run.task.instance_uuid
        self.log, self.env = log, run.project.env
        self.input: Mapping[str, Any] = inputs if inputs else {"start": run.task.input}
        self.vars: Mapping[str, Any] = variables_of(run.project, run.task)
        self.this = backend_class(run.project, model.connection).spell(*run.project.resolver.parts(model))
        self.is_incremental = False
        self.partition: Partition | None = None
        self._run, self._model = run, model

    @contextmanager
    def connection(self, name: str) -> Iterator[Any]:
        """Lend the driver's own connection. An open transaction of a DB-API driver commits when the block ends."""
        known = self._run.project.connections
        if name not in known:
            raise TealError(f"No connection is named '{name}'.{did_you_mean(name, known)}")
        # Inputs may be read inside the block, and files must be locked in order.
        with self._run.sessions([name, *input_files(self._run, self._model)], self.log.warning) as sessions:
            with sessions[name].driver_connection() as connection:
                yield connection


class PythonInputs(Mapping[str, Any]):
    def __init__(self, inputs: Inputs, batch_request: Callable[[str], BatchRequest]) -> None:
        self._inputs, self._batch_request = inputs, batch_request
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        import pyarrow as pa

        from teal_dagster.engine.result_store import as_data_frame

        if name not in self:
            raise KeyError(f"{name} is not among the raw_upstreams of {self._inputs.consumer.name}: {', '.join(self)}")
        if name not in self._loaded:
            value = self._inputs.to_python(name, self._batch_request(name))
            self._loaded[name] = as_data_frame(value) if isinstance(value, pa.Table) else value
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._inputs.how

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs.how)

    def __len__(self) -> int:
        return len(self._inputs.how)


def call(root: Path, model: RawModel | PythonModel, context: TaskContext, executor: Executor | None) -> object:
    fields: dict[str, Any] = {"name": model.table, "stage": model.stage, "connection": model.connection}
    return (executor or _load(root, model))(context, RawProfile.model_construct(**dict(model.profile) | fields))


def input_files(run: Run, model: Model) -> list[str]:
    producers = (run.project.models[name] for name in model.reads)
    homes = (home_connection(run.project, one) for one in producers if one.has_relation)
    return [name for name in homes if run.backend(name).locks_a_file]


def _masking(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    if record.exc_info:
        # Dagster formats a traceback after the filters have run.
        record.msg += "\n" + mask("".join(traceback.format_exception(*record.exc_info)).rstrip())
        record.exc_info = None
    return True


@contextmanager
def running_user_code(log: logging.Logger) -> Iterator[None]:
    """Mask what the block logs and prints, and leave our own frames out of its traceback."""
    log.addFilter(_masking)
    try:
        with masking_prints():
            yield
    except TealError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), contextlib.__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise PythonAssetError(mask("".join(report.format()).rstrip()), error) from None


def _load(root: Path, model: RawModel | PythonModel) -> Executor:
    if model.python is None:
        raise TealError(
            f"The raw asset {model.name} has no function. Write `def execute(ctx, profile)` in "
            f"{MODELS}/{model.stage}/{model.table}.py."
        )
    # As part of a package, so that `from . import helper` finds the file beside it.
    package = types.ModuleType(f"_teal_stage_{zlib.crc32(str((root / model.file).parent).encode()):x}")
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
