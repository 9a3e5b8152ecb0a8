"""The graph as a dbt project with a dagster-dbt code location."""

import yaml

from benchmarks.generator.dag import STAGES, Model, key_test
from benchmarks.generator.layout import DATABASE, Files, new_rows_only, sql_path

DEFINITIONS = '''\
"""dagster-dbt code location. Run `dbt parse` first; BENCH_METADATA=1 adds rows and columns."""
import os
from importlib.metadata import version
from pathlib import Path

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets
from packaging.version import Version

project = DbtProject(project_dir=Path(__file__).parent)


class OfflineDbt(DbtCliResource):
    @property
    def _cli_version(self) -> Version:  # the stock one runs `dbt --version`, which goes online
        return Version(version("dbt-core"))


@dbt_assets(manifest=project.manifest_path, project=project)
def bench(context: dg.AssetExecutionContext, dbt: DbtCliResource):
    events = dbt.cli(["build"], context=context).stream()
    if os.environ.get("BENCH_METADATA"):
        events = events.fetch_row_counts().fetch_column_metadata()
    yield from events


defs = dg.Definitions(assets=[bench], resources={"dbt": OfflineDbt(project_dir=project)})
'''


def files(models: list[Model], postgres: dict[str, object] | None = None) -> Files:
    """On DuckDB, unless the address of a PostgreSQL database is given."""

    def ref(name: str) -> str:
        return f"{{{{ ref('{name.partition('.')[2]}') }}}}"

    yield "definitions.py", DEFINITIONS
    yield (
        "dbt_project.yml",
        (
            "name: bench\nprofile: bench\nflags:\n  send_anonymous_usage_stats: false\nmodels:\n  bench:\n"
            + "".join(f"    {stage}:\n      +schema: {stage}\n" for stage in STAGES)
        ),
    )
    duckdb = {"type": "duckdb", "path": DATABASE, "settings": {"autoinstall_known_extensions": False}}
    output: dict[str, object] = {"type": "postgres", "schema": "public", **postgres} if postgres else {**duckdb}
    output["threads"] = "{{ env_var('BENCH_THREADS', '1') | int }}"
    yield "profiles.yml", yaml.safe_dump({"bench": {"target": "dev", "outputs": {"dev": output}}})
    yield (
        "macros/generate_schema_name.sql",
        ("{% macro generate_schema_name(name, node) %}{{ name or target.schema }}{% endmacro %}\n"),
    )
    for m in models:
        query = m.sql(ref, new_rows_only("is_incremental()", "this"))
        yield sql_path("models", m.name), f"{{{{ config(materialized='{m.kind}') }}}}\n\n{query}"
        for test in m.tests:
            yield sql_path("tests", test), key_test(ref(m.name)) + "\n"
