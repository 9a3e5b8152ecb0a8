import pytest
from workspace import Workspace

from teal_dagster.project import secrets


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(secrets, "_known", set())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")


@pytest.fixture
def workspace_on(tmp_path):
    """Make a project whose connections `default` and `other` have these types."""

    def make(*types, folder="project"):
        connections = {
            name: {"type": kind, "config": {"path": f"store/{name}_db.duckdb"}}
            for name, kind in zip(("default", "other"), types, strict=False)
        }
        return Workspace(tmp_path / folder, connections)

    return make


@pytest.fixture
def duck(workspace_on):
    return workspace_on("duckdb")


@pytest.fixture(params=["duckdb"])
def ws(request, workspace_on):
    """A project on each database in turn."""
    return workspace_on(request.param)
