"""Selection, `--retry` and `--fail-fast`."""

import pytest
from workspace import ref

from teal_dagster import TealError, load_project
from teal_dagster.project.selection import select

pytestmark = pytest.mark.slow


def test_selections(duck, monkeypatch):
    chain = ["s.a", "s.b", "mart.by_day", "mart.by_shop", "mart.a"]
    for before, name in zip([None, *chain], chain, strict=False):
        duck.model(name, f"select * from {ref(before)}" if before else "select 1 as x")
    project = load_project(duck.root)
    monkeypatch.chdir(duck.root / "assets")
    for selection, expected in {
        "1+mart.by_day": chain[1:3],
        "s.b+2": chain[1:4],
        "0+b+999999999999": chain[1:],
        "mart.by_*": chain[2:4],
        "+by_day": chain[:3],
        "*.a": ["s.a", "mart.a"],
        "assets/models/s/b.sql+1": chain[1:3],
        "./models/s": chain[:2],
        str(duck.root / "assets/models/mart/a.sql"): ["mart.a"],
    }.items():
        assert select(project, [selection]) == set(expected), selection
    with pytest.raises(TealError, match=r"could be mart\.a or s\.a"):
        select(project, ["a"])
    for nothing in ("", "+", ".", "s.c*", "assets/models/s/c.sql"):
        with pytest.raises(TealError, match="matches no model"):
            select(project, [nothing])


def test_a_test_runs_with_each_model_that_it_reads_once_the_others_are_built(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", "select 1 as x", columns=[{"name": "x", "tests": [{"references": "s.a.x"}]}])
    duck.model("s.c", "select 1 as x")
    duck.test("root.same", f"select * from {ref('s.a')} except select * from {ref('s.c')}")
    assert "root.same is left out, since it reads s.a" in duck.run("--select", "s.c")
    assert set(duck.statuses("--select", "s.a")) == {"s.a", "root.same"}
    duck.run()
    duck.model("s.a", "select 2 as x")
    assert duck.statuses("--select", "s.a", status=3) == {
        "s.a": "ok",
        "root.same": "failed",
        "s.b.x.references": "failed",
    }
    assert duck.statuses("--select", "s.a", "--exclude", "s.b,s.c") == {"s.a": "ok"}
    assert duck.statuses("--select", "assets/tests/same.sql", status=3, command="test") == {"root.same": "failed"}


def test_retry_goes_on_with_the_task_the_window_and_the_variables(duck):
    duck.profile |= {"partitions": {"every": "day", "start": "2024-01-01"}, "vars": {"n": 1}}
    duck.model("s.log", "select 1 as x", "incremental")
    sql = "select date '{{ PartitionStart[:10] }}' as day, '{{ TaskID }} {{ Var('n') }}' as task"
    duck.model("s.c", f"{sql} from {ref('s.b')}", "incremental", partition_by="day")
    assert "no run to retry" in (
        duck.model("s.b", f"select nope from {ref('s.log')}") or duck.cli("run", "--retry", status=2)
    )
    duck.cli("run", "--task-name", "night", "--partition", "2024-01-02", "--var", "n=7", status=1)
    duck.cli("run", "--retry", status=1)
    duck.model("s.b", f"select x from {ref('s.log')}")
    assert "cannot go with --select" in duck.cli("run", "--retry", "--select", "s.b", status=2)
    assert "Models: 2 ok" in duck.cli("run", "--retry")
    assert (duck.texts("from s.c"), duck.column("s.log")) == (["2024-01-02|night 7"], [1])
    assert "Nothing to run" in duck.cli("run", "--retry")


def test_fail_fast_starts_nothing_more_and_retry_runs_the_rest(duck):
    duck.model("s.a", "select nope")
    for name in "bcd":
        duck.model(f"s.{name}", "select 1 as x")
    duck.model("s.e", f"select * from {ref('s.d')}")
    assert "Models: 4 skipped, 1 failed" in duck.cli("run", "--fail-fast", "--threads", "1", status=1)
    duck.model("s.a", "select 1 as x")
    assert "Models: 5 ok" in duck.cli("run", "--retry")
