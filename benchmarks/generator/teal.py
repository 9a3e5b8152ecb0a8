"""The graph as a Teal project."""

from benchmarks.generator.dag import STAGES, Model, key_test
from benchmarks.generator.layout import DATABASE, Files, new_rows_only, sql_path

DEFINITIONS = """\
from pathlib import Path

from teal_dagster import teal_definitions

defs = teal_definitions(Path(__file__).parent)
"""


def ref(name: str) -> str:
    return f'{{{{ Ref("{name}") }}}}'


def header(body: str) -> str:
    return f'{{{{ define "profile.yaml" }}}}\n{body}{{{{ end }}}}\n\n'


def files(models: list[Model], profile_keys: str = "") -> Files:
    yield "definitions.py", DEFINITIONS
    yield (
        "config.yaml",
        (
            "version: '1.0.0'\nmodule: example.com/bench\nconnections:\n"
            f"  - name: default\n    type: duckdb\n    config:\n      path: {DATABASE}\n"
        ),
    )
    yield (
        "profile.yaml",
        (
            "version: '1.0.0'\nname: bench\nconnection: default\nmodels:\n  stages:\n"
            + "".join(f"    - name: {stage}\n" for stage in STAGES)
            + profile_keys
        ),
    )
    for m in models:
        profile = f"    materialization: '{m.kind}'\n{m.profile}"
        if m.tests:
            profile += "    tests:\n" + "".join(f"      - name: '{test}'\n" for test in m.tests)
        for test in m.tests:
            yield sql_path("assets/tests", test), header("    connection: 'default'\n") + key_test(ref(m.name)) + "\n"
        query = m.sql(ref, new_rows_only("IsIncremental()", "this()"))
        yield sql_path("assets/models", m.name), header(profile) + query
