import gc
import os
import shutil
from functools import partial

import pytest
from cluster import Cluster, free_port, server_binaries
from mysql_server import MySQLServer, mysql_binary
from workspace import REPOSITORY, Workspace

from teal_dagster import secrets
from teal_dagster.dagster_ext.event_log.migrations import migrations_read_once


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # `duck` is the one project that is sure to need no server.
        fixtures = set(item.fixturenames)
        if fixtures & {"postgres", "mysql"} or ("workspace_on" in fixtures and "duck" not in fixtures):
            item.add_marker("slow")


def pytest_collection_finish():
    # Otherwise each full collection walks Dagster's modules and all the tests again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def _migrations_read_once():
    with migrations_read_once():
        yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.delenv("TEAL_ENV", raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setattr(secrets, "_names", set())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")


@pytest.fixture(scope="session")
def postgres():
    if not server_binaries():
        pytest.skip("PostgreSQL's server is missing: install it, for example with `apt-get install postgresql`")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def mysql():
    if not mysql_binary():
        pytest.skip("MariaDB's server is missing: install it, for example with `apt-get install mariadb-server`")
    with MySQLServer(free_port(), "--innodb-flush-log-at-trx-commit=0") as server:
        yield server


@pytest.fixture
def workspace_on(request, tmp_path):
    """Make a project whose connections `default` and `other` have these types."""

    def config(name, kind):
        if kind == "duckdb":
            return {"path": f"store/{name}_db.duckdb"}
        if kind == "clickhouse":
            return {"path": "store/clickhouse"}
        server = request.getfixturevalue(kind)
        made = server.new_database()
        if kind == "postgres":
            # Each is 300 files. Hundreds of them, once they have reached the disk, take minutes to delete.
            request.addfinalizer(partial(server.drop_database, made["database"]))
        return made

    def make(*types, folder="project"):
        names = zip(("default", "other"), types, strict=False)
        return Workspace(
            tmp_path / folder, {name: {"type": kind, "config": config(name, kind)} for name, kind in names}
        )

    return make


@pytest.fixture
def pg(workspace_on):
    return workspace_on("postgres")


@pytest.fixture(params=["duckdb+postgres", "postgres+duckdb", "duckdb+duckdb", "postgres+postgres"])
def pair(request, workspace_on):
    """A project on two databases."""
    return workspace_on(*request.param.split("+"))


@pytest.fixture(params=["duckdb", "postgres", "mysql", "clickhouse"])
def anywhere(request, workspace_on):
    """A project on each of the four databases in turn."""
    return workspace_on(request.param)


@pytest.fixture
def duck(workspace_on):
    return workspace_on("duckdb")


@pytest.fixture(params=["duckdb", "postgres"])
def ws(request, workspace_on):
    """A project on each database in turn."""
    return workspace_on(request.param)


@pytest.fixture
def example(tmp_path):
    shutil.copy(REPOSITORY / "workspace.yaml", tmp_path)
    built = shutil.ignore_patterns(".teal", "*.duckdb*", "*.parquet")
    return shutil.copytree(REPOSITORY / "example_project", tmp_path / "example_project", ignore=built)
