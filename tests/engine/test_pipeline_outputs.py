"""A pipeline's output on disk: its path, compression, lock and types, and what a kill leaves."""

import gzip
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from filelock import FileLock
from workspace import read_until, ref

from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.loader.load import load_project

pytestmark = pytest.mark.slow

# Dies just before the nth time that a file in `out` is renamed or removed.
KILLED_RUN = """
import os, signal, sys
from teal_dagster.__main__ import start

left = int(sys.argv.pop(1))

def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and "/out/" in str(arguments[0]):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
start()
"""


def export(ws, columns, path, kind="csv", mode="overwrite"):
    """The document has no version."""
    ws.write("one.csv", "x\n1\n")
    options = "{header: true}" if kind == "csv" else "{}"
    ws.write(
        "assets/pipelines/p.yaml",
        f"""input: [{{name: one, format: csv, path: one.csv, options: {{header: true}}}}]
transformation: [{{name: a, sql: {{views: [one], query: "select {columns} from one"}}}}]
output: [{{name: a, format: {kind}, path: "{path}", mode: {mode}, options: {options}}}]
""",
    )
    ws.model("t.back", f"select * from {ref('p.a')}")


def read_back(ws):
    ws.run("--select", "t.back")
    return ws.rows("t.back")


@pytest.mark.parametrize(
    ("kind", "path"), [("csv", "id=7/log{}/"), ("json", "id=7/log{}.{}"), ("parquet", "id=7/day=1/log{}.{}")]
)
def test_a_path_is_no_pattern_and_no_column(duck, kind, path):
    for value, name in [(1, "[1]"), (50, "1"), (2, "[1]")]:
        export(duck, f"{value} as id", path.format(name, kind), kind, "append")
        duck.run()
    assert duck.rows("t.back") == [(1,), (2,)]


@pytest.mark.parametrize(("kind", "text"), [("csv", "v\n007\n008\n"), ("json", '{"v":"007"}\n{"v":"008"}\n')])
def test_a_gz_file_is_compressed(duck, kind, text):
    duck.write(f"out.{kind}.gz", "plain\n")
    for value, mode in [("007", "overwrite"), ("008", "append")]:
        export(duck, f"'{value}' as v", f"out.{kind}.gz", kind, mode)
        duck.run()
    assert gzip.decompress((duck.root / f"out.{kind}.gz").read_bytes()).decode() == text
    assert duck.rows("t.back") == [("007",), ("008",)]


def test_runs_share_the_lock_and_leave_none(duck, tmp_path, monkeypatch):
    export(duck, "unnest(range(300000)) as i", "out/", "parquet", "append")
    with ExitStack() as stack:
        runs = []
        with FileLock(duck.root / "out/.part-00000.parquet.lock"):
            for name in "abc":
                (tmp_path / name).mkdir()
                for variable in ("TMPDIR", "DAGSTER_HOME"):
                    monkeypatch.setenv(variable, str(tmp_path / name))
                runs.append(stack.enter_context(duck.process("run", "--select", "p.a", "--log-level", "debug")))
            for run in runs:
                read_until(run, "STEP_OUTPUT")
            with pytest.raises(subprocess.TimeoutExpired):
                runs[0].wait(1)
            assert not list(duck.root.glob("out/part*"))
        for run in runs:
            output = run.communicate()[0]
            assert run.returncode == 0, output
    assert {path.name for path in (duck.root / "out").iterdir()} == {"part-00000.parquet", ".part-00000.parquet.teal"}
    assert duck.sql(f"select count(*) from read_parquet('{duck.root}/out/*')") == [(900000,)]


@pytest.mark.parametrize(("step", "expected"), [(2, [("1",), ("2",), ("3",)]), (5, [("9",)])])
def test_a_killed_overwrite_mixes_no_parts(duck, step, expected):
    export(duck, "'1' as v", "out/")
    duck.run()
    for old in "23":
        duck.write(f"out/part-{old}.csv", f"v\n{old}\n")
    export(duck, "'9' as v", "out/")
    command = [sys.executable, "-c", KILLED_RUN, str(step), "run", "--project-path", duck.root]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert "v\n9\n" not in [part.read_text() for part in duck.root.glob("out/*") if part.is_file()]
    assert read_back(duck) == expected
    export(duck, "'99' as v", "out/", mode="append")
    duck.run()
    assert duck.rows("t.back") == [*expected, ("99",)]


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_types_belong_to_the_content(duck, tmp_path, monkeypatch, kind):
    export(duck, "1 as v", f"out.{kind}", kind)
    duck.run()
    with monkeypatch.context() as elsewhere:
        (tmp_path / "home").mkdir()
        elsewhere.setenv("DAGSTER_HOME", str(tmp_path / "home"))
        export(duck, "'12' as v", f"out.{kind}", kind)
        duck.run()
    assert read_back(duck) == [("12",)]
    export(duck, "1 as v", f"out.{kind}", kind)
    duck.run()
    duck.write(f"out.{kind}", {"csv": "v\n5.75\n", "json": '{"v": 5.75}\n'}[kind])
    assert read_back(duck) == [(5.75,)]


@pytest.mark.parametrize(
    ("kind", "second", "expected"),
    [("csv", "1 as v", [(1,), (5.75,)]), ("json", "1 as v, 'x' as w", [(1, "x"), (5.75, None)])],
)
def test_appending_keeps_earlier_values(duck, kind, second, expected):
    for columns in ("5.75 as v", second):
        export(duck, columns, f"out.{kind}", kind, "append")
        duck.run()
    assert duck.rows("t.back") == expected


def test_types_in_format_1_are_read(duck):
    export(duck, "'12' as v", "out.csv", mode="ignore")
    duck.write("out.csv", "v\n11\n")
    project = load_project(duck.root)
    with Run(project, Task("test")) as run:
        model = project.models["p.a"]
        with run.draft_result(run.result_path(model), {"v": "VARCHAR"}) as draft:
            draft.publish()
    duck.cli("run")
    assert duck.rows("t.back") == [("11",)]
