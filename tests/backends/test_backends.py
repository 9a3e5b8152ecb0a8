"""The suite that ships in the package, on each of our backends."""

import pytest

from teal_dagster.testing import BackendSuite


class TestEveryBackend(BackendSuite):
    @pytest.fixture(params=["duckdb", "postgres", "mysql", "clickhouse"])
    def connection(self, request, workspace_on):
        return workspace_on(request.param).connections["default"]

    @pytest.fixture
    def refused(self, connection):
        return {"scd2", "atomic scripts"} if connection["type"] == "clickhouse" else set()
