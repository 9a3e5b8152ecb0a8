"""A project in a scratch folder, driven through the command line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent, indent
from typing import Any

import yaml
from click.testing import CliRunner

from teal_dagster.backends.draft import open_draft
from teal_dagster.backends.session import Session
from teal_dagster.cli import main
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.loader.load import load_project


def ref(name: str) -> str:
    return f'{{{{ Ref("{name}") }}}}'


def _with_profile(sql: str, profile: Mapping[str, Any]) -> str:
    return f'{{{{ define "profile.yaml" }}}} {json.dumps(profile)} {{{{ end }}}}{sql}' if profile else sql


class Bench:
    def __init__(self, root: Path, connections: dict[str, dict[str, Any]]) -> None:
        self.root, self.connections = root, connections
        #: More for config.yaml and profile.yaml, and the models that each stage lists there.
        self.config: dict[str, Any] = {}
        self.profile: dict[str, Any] = {"name": "shop"}
        self.listed: dict[str, list[dict[str, Any]]] = {}
        self.save()

    def save(self) -> None:
        connections = [{"name": name, **entry} for name, entry in self.connections.items()]
        self.write("config.yaml", yaml.safe_dump({"connections": connections, **self.config}))
        folders = [*self.root.glob("assets/models/*"), *self.root.glob("assets/seeds/*")]
        names = sorted({path.name for path in folders} | self.listed.keys())
        stages = [{"name": name, "models": self.listed.get(name, [])} for name in names]
        self.write("profile.yaml", yaml.safe_dump({**self.profile, "models": {"stages": stages}}))

    def write(self, file: str, content: str | bytes) -> Path:
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def model(self, name: str, sql: str, materialization: str | None = None, **profile: Any) -> None:
        profile |= {"materialization": materialization} if materialization else {}
        self.write(f"assets/models/{name.replace('.', '/', 1)}.sql", _with_profile(sql, profile))
        self.save()

    def seed(self, name: str, content: str | bytes, **profile: Any) -> None:
        self.write(f"assets/seeds/{name.replace('.', '/', 1)}.csv", content)
        self._list(name, profile)

    def python_model(self, name: str, body: str, **profile: Any) -> None:
        code = f"import pandas as pd\n\ndef execute(ctx, profile):\n{indent(dedent(body), '    ')}\n"
        self.write(f"assets/models/{name.replace('.', '/', 1)}.py", code)
        self._list(name, profile)

    def _list(self, name: str, profile: Mapping[str, Any]) -> None:
        stage, table = name.split(".")
        others = [entry for entry in self.listed.get(stage, []) if entry["name"] != table]
        self.listed[stage] = [*others, {"name": table, **profile}]
        self.save()

    def test(self, name: str, sql: str, **profile: Any) -> None:
        self.write(f"assets/tests/{name.removeprefix('root.').replace('.', '/')}.sql", _with_profile(sql, profile))

    def cli(self, *args: str, status: int = 0) -> str:
        result = CliRunner().invoke(main, [*args, "--project-path", str(self.root)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def run(self, *args: str, status: int = 0) -> str:
        return self.cli("run", "--ephemeral", *args, status=status)

    def statuses(self, *args: str, status: int = 0, command: str = "run") -> dict[str, str]:
        output = self.cli(command, "--ephemeral", "--log-output", "json", *args, status=status)
        lines = [json.loads(line) for line in output.splitlines()]
        return {line.get("test") or line["model"]: line["status"] for line in lines if "status" in line}

    @contextmanager
    def session(self, at: str = "default") -> Iterator[Session]:
        with Run(load_project(self.root), Task("")) as run, run.session(at, lambda _: None) as session:
            yield session

    def texts(self, query: str, at: str = "default") -> list[str]:
        """Return a query's rows, sorted, each as its cells joined by `|`."""
        with self.session(at) as session:
            _, rows = session.preview(query, 1000)
        return sorted("|".join("NULL" if cell is None else cell for cell in row) for row in rows)

    def outside(self, name: str, query: str, at: str = "default") -> None:
        """Create or replace a table behind the project's back."""
        with self.session(at) as session:
            relation = session.backend.relation(*name.split("."))
            session.create_schema(relation.schema or "")
            draft = open_draft(session, relation)
            with draft.publishing():
                draft.replace_table(query, ())
