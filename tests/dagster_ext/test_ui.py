"""The example project in a real `dagster dev`, as a browser shows it."""

import re

import duckdb
import pytest
from playwright.sync_api import expect, sync_playwright
from server import new_home, program, serving, steps

from teal_dagster import load_project

# Neither Chromium nor the page gets past loopback.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 60_000
# A test that no model lists only warns, so one run both succeeds and has a failed check.
SMALL_STATIONS = 'select station_name, docks from {{ Ref("staging.stations") }} where docks < 10'

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def browser():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as it:
        yield it


@pytest.mark.slow
def test_materialize_all_then_columns_rows_and_a_failed_check(browser, example, tmp_path):
    (example / "assets/tests/staging").mkdir(exist_ok=True)
    (example / "assets/tests/staging/ten_docks.sql").write_text(SMALL_STATIONS)
    project = load_project(example)
    with serving("dagster", "dev", "-w", tmp_path / "workspace.yaml", home=new_home(tmp_path / "home")) as server:
        page = browser.new_page(base_url=server.url, viewport={"width": 1600, "height": 1200})
        page.set_default_timeout(PATIENCE_MS)

        page.goto("/asset-groups")
        graph = page.locator("svg").filter(has_text="staging")
        for stage in {model.stage for model in project.built.values()}:
            expect(graph.get_by_text(stage, exact=True)).to_be_visible()
        page.get_by_role("button", name="Materialize all").click()
        run = server.finished()
        assert run["status"] == "SUCCESS"
        assert steps(run).keys() >= {name.replace(".", "__") for name in project.built}
        page.screenshot(path=tmp_path / "graph.png")

        page.goto("/assets/dds/fact_trips")
        expect(page.get_by_role("row", name=re.compile(r"^fare .*DECIMAL\(8,2\) What the rider paid"))).to_be_visible()
        with duckdb.connect(example / project.connections["default"].config.path) as connection:
            (rows,) = connection.execute("select count(*) from dds.fact_trips").fetchone()
        expect(page.locator("body")).to_contain_text(re.compile(rf"Row count\s*{rows}\D"))
        page.screenshot(path=tmp_path / "asset.png")

        page.goto("/assets/staging/stations?view=checks&checkDetail=staging__ten_docks")
        expect(page.get_by_role("row", name="Fish Market 8", exact=True)).to_be_visible()
        page.screenshot(path=tmp_path / "check.png")
