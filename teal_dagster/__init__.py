"""Run Teal projects on Dagster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from teal_dagster.backends.base import Backend as Backend
    from teal_dagster.dagster_ext.component import TealProjectComponent as TealProjectComponent
    from teal_dagster.dagster_ext.definitions import teal_definitions as teal_definitions
    from teal_dagster.dagster_ext.executor import teal_executor as teal_executor
    from teal_dagster.dagster_ext.translator import TealTranslator as TealTranslator
    from teal_dagster.engine.user_code import TaskContext as TaskContext
    from teal_dagster.errors import TealError as TealError
    from teal_dagster.loader.load import load_project as load_project
    from teal_dagster.operations.explain import explain as explain

# Imported on first use, so that commands which run nothing do not wait for Dagster.
_HOMES = {
    "Backend": "backends.base",
    "TaskContext": "engine.user_code",
    "TealError": "errors",
    "TealProjectComponent": "dagster_ext.component",
    "TealTranslator": "dagster_ext.translator",
    "explain": "operations.explain",
    "load_project": "loader.load",
    "teal_definitions": "dagster_ext.definitions",
    "teal_executor": "dagster_ext.executor",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
