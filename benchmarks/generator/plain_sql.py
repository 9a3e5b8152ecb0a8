"""The graph as one SQL script: the floor, with no orchestrator."""

from benchmarks.generator.dag import STAGES, Model, key_test, new_rows
from benchmarks.generator.layout import Files

SCRIPT = "build.sql"


def files(models: list[Model]) -> Files:
    """One re-runnable script; a failing test raises."""
    script = [f"create schema if not exists {stage}" for stage in STAGES]
    for m in models:
        if m.kind == "incremental":
            script.append(f"create table if not exists {m.name} as\n{m.sql(str)}limit 0")
            script.append(f"insert into {m.name}\n{m.sql(str, new_rows(m.name))}")
        else:
            script.append(f"create or replace {m.kind} {m.name} as\n{m.sql(str)}")
        for test in m.tests:
            script.append(f"select error('{test} failed') from ({key_test(m.name)})")
    yield SCRIPT, "".join(f"{statement.rstrip()};\n\n" for statement in script)
