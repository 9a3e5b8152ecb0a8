"""`TealProjectComponent` in a `defs.yaml`, through the real `dg`."""

import json
import subprocess

import pytest
import yaml
from server import environment, new_home
from workspace import ref

pytestmark = pytest.mark.slow

PYPROJECT = """
[project]
name = "platform"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "site_defs"
"""
DEFINITIONS = """
from pathlib import Path

import dagster as dg

defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
SUBCLASS = """
import dagster as dg

from teal_dagster import TealProjectComponent


class Flat(TealProjectComponent):
    def get_asset_spec(self, data):
        return data.spec.replace_attributes(key=dg.AssetKey(data.spec.key.path[-1]), group_name="flat")
"""


class Site:
    """A dg project, beside the Teal project."""

    def __init__(self, project):
        self.project, self.root = project, project.root.parent / "site"
        self.env = environment(new_home(project.root.parent / "home")) | {"HOME": str(project.root.parent)}
        self.write("pyproject.toml", PYPROJECT)
        self.write("site_defs/__init__.py", "")
        self.write("site_defs/definitions.py", DEFINITIONS)
        self.write("site_defs/defs/__init__.py", "")

    def write(self, file, text):
        self.project.write(self.root / file, text)

    def component(self, name, kind="teal_dagster.TealProjectComponent", **attributes):
        attributes = {"project": f"../../../../{self.project.root.name}", **attributes}
        self.write(f"site_defs/defs/{name}/defs.yaml", yaml.safe_dump({"type": kind, "attributes": attributes}))

    def dg(self, *args, status=0):
        done = subprocess.run(["dg", *args], cwd=self.root, env=self.env, stdout=subprocess.PIPE, text=True)
        assert done.returncode == status, done.stdout
        return done.stdout


@pytest.fixture
def site(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", f"select x + 1 as x from {ref('s.a')}", columns=[{"name": "x", "tests": ["unique"]}])
    return Site(duck)


def test_dg_checks_and_launches_it(site, duck):
    site.component("shop", key_prefix="east")
    site.dg("check", "yaml")
    site.dg("launch", "--assets", "+east/s/b")
    assert duck.column("s.b") == [2]


def test_dg_names_a_misspelt_attribute(site):
    site.component("shop", key_prefics="east")
    assert "key_prefics" in site.dg("check", "yaml", status=1)


def test_a_subclass_translates_beside_another_component(site):
    site.write("site_defs/flat.py", SUBCLASS)
    site.component("flat", "site_defs.flat.Flat")
    site.component("east", key_prefix="east")
    listed = json.loads(site.dg("list", "defs", "--json"))
    assert {asset["asset_key"]: (asset["group_name"], asset["dependency_keys"]) for asset in listed["assets"]} == {
        "a": ("flat", []),
        "b": ("flat", ["a"]),
        "east/s/a": ("east_s", []),
        "east/s/b": ("east_s", ["east/s/a"]),
    }
    assert {check["key"] for check in listed["asset_checks"]} == {"b:x__unique", "east/s/b:x__unique"}
