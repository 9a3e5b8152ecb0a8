"""The IO manager of a connection, which does the writing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import dagster as dg

from teal_dagster.dagster_ext import metadata
from teal_dagster.dagster_ext.failures import reporting
from teal_dagster.dagster_ext.names import Names
from teal_dagster.engine.build import build
from teal_dagster.engine.run import Run
from teal_dagster.project.model import Model


@dataclass
class BuildOrder:
    """What a model's step returns. It is rendered only under the model's turn, where IsIncremental() holds still."""

    model: Model


class ConnectionIOManager(dg.IOManager):
    def __init__(self, run: Run, connection: str) -> None:
        self.run, self.connection = run, connection

    def handle_output(self, context: dg.OutputContext, obj: BuildOrder) -> None:
        built = reporting(lambda: build(self.run, obj.model, context.log.warning))
        context.add_output_metadata(metadata.of_build(built))

    def load_input(self, context: dg.InputContext) -> Any:
        raise dg.Failure("A model cannot be an argument of an asset. List it in `deps`.")


def io_manager(names: Names, connection: str) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={names.run_resource}, description=f"Writes to the connection '{connection}'.")
    def teal_io_manager(context: dg.InitResourceContext) -> ConnectionIOManager:
        return ConnectionIOManager(getattr(context.resources, names.run_resource), connection)

    return teal_io_manager
