"""dagster-duckdb's resource, on the handle and the lock that our own steps use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from dagster import get_dagster_logger
from dagster_duckdb import DuckDBResource

from teal_dagster.backends.duckdb import DuckDB
from teal_dagster.engine.run import Run


def shared_resource(run: Run, connection: str) -> DuckDBResource:
    backend, notify = cast(DuckDB, run.backend(connection)), get_dagster_logger().warning

    class SharedDuckDBResource(DuckDBResource):
        @contextmanager
        def get_connection(self) -> Iterator[Any]:
            if backend not in backend.file.set_up_for:
                # init_sql runs in the project's folder; the user's own statements run in the user's.
                with run.session(connection, notify):
                    pass
            with backend.session(notify) as session, session.driver_connection() as cursor:
                # For the project's views on files.
                session.search_files_in(run.project.root)
                yield cursor

    return SharedDuckDBResource(database=str(backend.file.path))
