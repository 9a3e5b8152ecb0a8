"""A project in a scratch folder, driven as a user would drive it."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent, indent

import dagster as dg
import duckdb
from cluster import connect

from teal_dagster import teal_definitions
from teal_dagster.testing.bench import Bench
from teal_dagster.testing.bench import ref as ref

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parent.parent
ENDLESS = "select count(*) as x from generate_series(1, 900000) a(i), generate_series(1, 900000) b(j) where i + j < 0"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Workspace(Bench):
    @contextmanager
    def process(self, *args):
        command = [BIN / "teal-dagster", *args, "--project-path", self.root]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def definitions(self, *more, **options):
        return dg.Definitions.merge(teal_definitions(self.root, **options), *more)

    def materialize(self, *assets, **options):
        definitions = self.definitions()
        resources = {**definitions.resources, **options.pop("resources", {})}
        everything = [*definitions.assets, *definitions.asset_checks, *assets]
        return dg.materialize(everything, resources=resources, raise_on_error=False, **options)

    def connect(self, at="default"):
        config = self.connections[at]["config"]
        return connect(config["port"], config["database"])

    def python(self, name, code, *upstreams, **profile):
        stage, table = name.split(".")
        entry = {"name": table, "materialization": "raw", "raw_upstreams": list(upstreams), **profile}
        self.listed[stage] = [other for other in self.listed.get(stage, []) if other["name"] != table] + [entry]
        if code:
            self.write(
                f"assets/models/{stage}/{table}.py", f"def execute(ctx, profile):\n{indent(dedent(code), '    ')}"
            )
        self.save()

    def sql(self, statement, at="default"):
        if self.connections[at]["type"] == "postgres":
            with self.connect(at) as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall() if cursor.description else []
        path = self.root / self.connections[at]["config"]["path"]
        path.parent.mkdir(exist_ok=True)
        with duckdb.connect(path) as connection:
            return connection.execute(statement).fetchall()

    def rows(self, relation, at="default"):
        return sorted(self.sql(f"select * from {relation}", at), key=lambda row: [(v is None, v) for v in row])

    def column(self, relation, at="default"):
        return [row[0] for row in self.rows(relation, at)]

    def tables(self, schema, at="default"):
        query = f"select table_name, table_type from information_schema.tables where table_schema = '{schema}'"
        return dict(self.sql(query, at))

    def indexes(self, at="default"):
        query = {
            "duckdb": "select index_name from duckdb_indexes()",
            "postgres": "select indexname from pg_indexes where schemaname <> 'pg_catalog'",
        }[self.connections[at]["type"]]
        return {name for (name,) in self.sql(query, at)}


def read_until(process, text):
    """Return the first line of the process's output that holds the text."""
    seen = []
    for line in process.stdout:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError("".join(seen))
