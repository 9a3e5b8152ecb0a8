"""The example project, through each way of running it."""

import json
import subprocess

import duckdb
import pytest
from click.testing import CliRunner
from server import serving
from workspace import BIN

from teal_dagster import load_project
from teal_dagster.cli import main


def row_counts(root):
    project = load_project(root)
    with duckdb.connect(root / project.connections["default"].config.path) as connection:
        kept = [model for model in project.models.values() if model.kind in ("table", "incremental")]
        names = [model.name for model in kept if model.connection == "default"]
        return {name: connection.execute(f"select count(*) from {name}").fetchone()[0] for name in names}


@pytest.mark.slow
def test_the_command_and_then_dagster_build_the_same_rows(example):
    subprocess.run([BIN / "teal-dagster", "run", "--project-path", example], check=True)
    first = row_counts(example)
    assert min(first.values()) > 0
    (exported,) = duckdb.execute("select count(*) from read_parquet(?)", [f"{example}/out/*.parquet"]).fetchone()
    assert exported == first["mart.daily_revenue"]
    subprocess.run(
        [BIN / "dagster", "asset", "materialize", "-f", example / "definitions.py", "--select", "*"], check=True
    )
    assert row_counts(example) == first


@pytest.mark.slow
def test_its_source_and_its_seed_work_with_changed_and_in_an_environment(example):
    def built(*args):
        result = CliRunner().invoke(main, ["run", "--log-output", "json", "--project-path", str(example), *args])
        assert result.exit_code == 0, result.output
        lines = map(json.loads, result.stdout.splitlines())
        return {line.get("test") or line["model"] for line in lines if line.get("status") == "ok"}

    inputs = {"staging.prices", "staging.repairs", "source:workshop.repairs.freshness"}
    assert inputs <= built()
    assert inputs & built("--changed") == {"source:workshop.repairs.freshness"}
    (example / "assets/seeds/staging/prices.csv").write_text("kind,per_minute\nclassic,0.15\nelectric,0.25\n")
    assert inputs & built("--env", "dev") == {"staging.prices"}
    assert inputs <= built("--env", "dev", "--select", "+staging.repairs,staging.prices")
    assert "staging.prices" in built("--changed")


@pytest.mark.slow
def test_dagster_dev_shows_it_launches_it_and_re_executes_a_run_of_ours(example):
    project, workspace = load_project(example), example.parent / "workspace.yaml"
    subprocess.run([BIN / "teal-dagster", "run", "--select", "staging.*", "--project-path", example], check=True)
    with serving("dagster", "dev", "-w", workspace, home=example / ".teal") as server:
        assert server.assets() >= {name.removeprefix("source:").replace(".", "/") for name in project.models}
        nodes = server.ask("{ assetNodes { assetChecksOrError { ... on AssetChecks { checks { name } } } } }")
        assert sum(len(node["assetChecksOrError"]["checks"]) for node in nodes) == len(project.checks)

        (ours,) = server.runs()
        server.dagster("job", "launch", "-w", workspace, "-j", ours["jobName"])
        launched = server.finished(2)
        assert launched["status"] == "SUCCESS"
        assert len(launched["stepStats"]) >= len(project.built)

        server.re_execute(ours, "ALL_STEPS")
        repeated = server.finished(3)
        assert repeated["status"] == "SUCCESS"
        assert {step["stepKey"] for step in repeated["stepStats"]} == {step["stepKey"] for step in ours["stepStats"]}
