"""Runs the examples in the docs."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from code_blocks import BLOCK
from workspace import BIN, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_examples(page, duck, request):
    blocks = BLOCK.findall(page.read_text())
    titles = {title for _, title, _ in blocks}
    if not any(title.startswith("assets/models") for title in titles):
        duck.model("staging.orders", "select 1 as id, 10 as total")
    env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    if "type: postgres" in page.read_text():
        server = request.getfixturevalue("postgres").new_database()
        env |= {f"PG{key.upper()}": str(value) for key, value in server.items()}
    for language, title, text in blocks:
        if title:
            duck.write(title, text)
            if not titles & {"profile.yaml", "config.yaml"}:
                duck.save()
        elif language == "console":
            for command, *expected in (part.splitlines() for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
                done = subprocess.run(command, shell=True, cwd=duck.root, env=env, capture_output=True, text=True)
                output = done.stdout + done.stderr
                assert done.returncode == int(command.partition("# exits ")[2] or 0), output
                assert all(line.strip() in output for line in expected), output


def test_the_readmes_definitions_file_is_the_examples():
    (text,) = [text for _, title, text in BLOCK.findall(PAGES[0].read_text()) if title == "definitions.py"]
    assert text in (REPOSITORY / "example_project/definitions.py").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert Path(page.parent, target).exists()


def test_only_three_modules_use_dagsters_internals():
    users = {path.stem for path in REPOSITORY.glob("teal_dagster/**/*.py") if "dagster._" in path.read_text()}
    assert users == {"executor", "event_log", "launch"}
