"""Runs the examples in the docs."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from code_blocks import BLOCK
from workspace import BIN, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
ORDERS = "assets/models/staging/orders.sql"


def without_layout(text):
    """Timings differ from run to run, and with them the widths of columns."""
    return re.sub(r" +", " ", re.sub(r"\d+\.\d+ s\b", "0 s", text)).strip()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_examples(page, duck, request):
    blocks = BLOCK.findall(page.read_text())
    titles = {title for _, title, _ in blocks}
    models = {title for title in titles if title.startswith("assets/models")}
    if not models or ('Ref("staging.orders")' in page.read_text() and ORDERS not in models):
        duck.model("staging.orders", "select 1 as id, 10 as total")
    env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    if "type: postgres" in page.read_text():
        server = request.getfixturevalue("postgres").new_database()
        env |= {f"PG{key.upper()}": str(value) for key, value in server.items()}
    folder = Path()
    for language, title, text in blocks:
        if title:
            duck.write(str(folder / title), text)
            if not titles & {"profile.yaml", "config.yaml"}:
                duck.save()
        elif language == "console":
            for command, *expected in (part.splitlines() for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
                if move := re.fullmatch(r"cd (\S+)", command):
                    folder /= move[1]
                    continue
                cwd = duck.root / folder
                done = subprocess.run(command, shell=True, cwd=cwd, env=env, capture_output=True, text=True)
                output = done.stdout + done.stderr
                assert done.returncode == int(command.partition("# exits ")[2] or 0), output
                assert all(without_layout(line) in without_layout(output) for line in expected), output


def test_the_readmes_definitions_file_is_the_examples():
    (text,) = [text for _, title, text in BLOCK.findall(PAGES[0].read_text()) if title == "definitions.py"]
    assert text in (REPOSITORY / "example_project/definitions.py").read_text()


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_only_three_modules_use_dagsters_internals():
    files = (path for path in REPOSITORY.glob("teal_dagster/**/*.py") if "dagster._" in path.read_text())
    users = {path.relative_to(REPOSITORY / "teal_dagster/dagster_ext").with_suffix("").parts[0] for path in files}
    assert users == {"executor", "event_log", "launch"}
