"""The tests themselves. Their SQL is plain enough for any database."""

from __future__ import annotations

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.materialize.build import build
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.errors import ProjectError
from teal_dagster.loader.load import load_project
from teal_dagster.testing.bench import Bench, ref
from teal_dagster.testing.change_feeds import ChangeFeedTests
from teal_dagster.testing.loaded_rows import LoadedRowsTests
from teal_dagster.testing.publishing import PublishingTests
from teal_dagster.testing.renames import RenameTests
from teal_dagster.testing.sources import SourceTests
from teal_dagster.testing.unit_tests import UnitTestTests

_KEY: dict[str, Any] = {"primary_key_fields": ["id"]}
_NEWER = "{% if IsIncremental() %} where id > (select max(id) from {{ this() }}) {% endif %}"
_BATCH = "select {{ TaskID }} as id"


def _rows(*rows: str) -> str:
    """From `1 'a'`, a query for the columns id and v."""
    return " union all ".join(f"select {key} as id, {value} as v" for key, value in map(str.split, rows))


class BackendSuite(UnitTestTests, PublishingTests, RenameTests, ChangeFeedTests, LoadedRowsTests, SourceTests):
    """Subclass it and give it the fixture `connection`: a `type` and a `config`, on a new and empty database."""

    @pytest.fixture
    def project(self, connection: dict[str, Any], tmp_path: Path) -> Bench:
        other = {"type": "duckdb", "config": {"path": "other_db.duckdb"}}
        return Bench(tmp_path / "project", {"default": connection, "other": other})

    @pytest.fixture
    def refused(self) -> set[str] | None:
        """Which of "scd2" and "atomic scripts" the backend must refuse. Left unsaid, a refusal skips its test."""
        return None

    def test_table_view_and_incremental_over_two_runs(self, project: Bench) -> None:
        project.model("t.b", f"select id, v from {ref('s.a')} {_NEWER}", "incremental", **_KEY)
        project.model("t.c", f"select sum(v) as total from {ref('t.b')} -- the end", "view")
        for rows in (_rows("1 10", "2 20"), _rows("2 99", "3 30")):
            project.model("s.a", f"{rows};")
            project.run()
        assert project.texts("select * from s.a") == ["2|99", "3|30"]
        assert project.texts("select * from t.b") == ["1|10", "2|20", "3|30"]
        assert project.texts("select * from t.c") == ["60"]

    @pytest.mark.parametrize("kind", ["table", "view"])
    def test_changed_builds_what_is_out_of_date(self, project: Bench, kind: str) -> None:
        def built() -> list[str]:
            return sorted(name for name, status in project.statuses("--changed").items() if status != "unchanged")

        project.model("s.a", "select id, v from raw.pairs", kind)
        project.outside("raw.pairs", _rows("1 10", "2 20"))
        project.model("s.ids", f"select id from {ref('s.a')}")
        project.model("t.log", f"select id from {ref('s.ids')}", "incremental", connection="other")
        project.model("t.total", f"select sum(v) as total from {ref('s.a')}")
        project.test("root.small", f"select * from {ref('s.ids')} where id > 5")
        project.run()
        assert built() == []
        # Two rows swap their values.
        project.outside("raw.pairs", _rows("1 20", "2 10"))
        assert built() == ["s.a", "s.ids", "t.total"]
        project.outside("t.total", "select 0 as total")
        assert built() == ["t.total"]
        project.model("t.clock", "select now() as moment")
        assert built() == built() == ["t.clock"]
        assert (project.texts("select * from t.total"), project.texts("select * from t.log", "other")) == (
            ["30"],
            ["1", "2"],
        )

    def test_a_model_changes_its_columns_and_its_kind(self, project: Bench) -> None:
        for value, kind in enumerate(["view", "table", "table", "view", "view", "incremental"]):
            project.model("s.a", f"select {value} as c{value}", kind)
            project.run()
            assert project.texts(f"select c{value} from s.a") == [str(value)]
        project.model("s.a", "select 1 as x")
        assert "--full-refresh" in project.run(status=1)

    @pytest.mark.parametrize("kind", ["table", "incremental"])
    @pytest.mark.parametrize("bad", [_rows("2 1", "2 2"), "select nope as id, 1 as v", _rows("2 -1")])
    def test_a_failure_keeps_the_old_rows_and_leaves_nothing(self, project: Bench, kind: str, bad: str) -> None:
        project.test("s.positive", f"select * from {ref('s.a')} where v < 0", blocking=True)
        for sql, status in ((_rows("1 5"), 0), (bad, 1)):
            project.model("s.a", sql, kind, **_KEY)
            project.run(status=status)
        assert project.texts("select * from s.a") == ["1|5"]
        with project.session() as session:
            assert {name for name in session.relations() if name.startswith("s.")} == {"s.a"}

    def test_a_blocked_view_stays_as_it_was(self, project: Bench) -> None:
        for sql, status in ((_rows("1 5"), 0), (_rows("1 5", "1 6"), 1)):
            project.model("s.a", sql, "view", columns=[{"name": "id", "tests": ["unique", "not_null"]}])
            project.run(status=status)
        assert project.texts("select * from s.a") == ["1|5"]

    def test_tests_show_their_rows(self, project: Bench) -> None:
        project.model("s.parent", _rows("1 0"))
        tests = [{"references": "s.parent.id", "severity": "warn"}, {"accepted_values": [1, 4711]}]
        project.model("s.a", _rows("1 'x'", "4711 'y'"), columns=[{"name": "id", "tests": tests}])
        project.test("root.none", f"select v from {ref('s.a')} where id = 1")
        output = project.run(status=3)
        assert "4711  y" in output
        assert "1 ok, 1 warned, 1 failed" in output

    def test_an_increment_gains_and_widens_columns_and_loses_none(self, project: Bench) -> None:
        for sql, status in [
            ("select 1 as id, 'a' as v", 0),
            ("select 'longer' as v, 7 as extra, 5000000000 as id", 0),
            ("select 3 as id, null as v, null as extra", 0),
            ("select 4 as id, 'b' as v, 7.6 as extra", 1),
            ("select 4 as id, 'b' as v", 1),
        ]:
            project.model("s.a", sql, "incremental", **_KEY)
            project.run(status=status)
        assert project.texts("select id, v, extra from s.a") == ["1|a|NULL", "3|NULL|NULL", "5000000000|longer|7"]

    def test_merge(self, project: Bench) -> None:
        for sql, status in [(_rows("1 'a'", "2 'b'"), 0), (_rows("2 'B'", "3 'c'"), 0), (_rows("1 'x'", "1 'y'"), 1)]:
            project.model("s.a", sql, "incremental", strategy="merge", **_KEY)
            project.run(status=status)
        assert project.texts("select * from s.a") == ["1|a", "2|B", "3|c"]

    def test_scd2_works_or_is_refused_by_name(self, project: Bench, refused: set[str] | None) -> None:
        for rows in (("1 'a'", "2 'b'"), ("1 'A'", "2 'b'"), ("1 'A'",)):
            project.model("s.a", _rows(*rows), "incremental", strategy="scd2", **_KEY)
            if _refuses(project, "scd2", refused, saying="'strategy'"):
                return
            project.run()
        current = "select id, v, case when valid_to is null then 'current' else 'closed' end from s.a"
        assert project.texts(current) == ["1|A|current", "1|a|closed", "2|b|closed"]

    def test_a_partition_is_replaced_and_its_neighbours_stay(self, project: Bench) -> None:
        project.profile["partitions"] = {"every": "day", "start": "2024-01-01"}
        days = " union all ".join(f"select cast('2024-01-0{day}' as date) as d, {{{{ TaskID }}}} as v" for day in "123")
        project.model("s.a", days, "incremental", partition_by="d")
        project.run("--task-name", "1", "--partition", "2024-01-01..2024-01-02")
        project.run("--task-name", "2", "--partition", "2024-01-02")
        assert project.texts("select * from s.a") == ["2024-01-01|1", "2024-01-02|2"]

    def test_a_script_is_atomic_or_must_say_that_it_is_not(self, project: Bench, refused: set[str] | None) -> None:
        project.model("s.log", _rows("1 1"))
        project.run()
        script = "insert into s.log values (2, 2); insert into s.log select nope, 3"
        project.model("s.script", script, "custom")
        if refusal := _refuses(project, "atomic scripts", refused, saying="atomic: false"):
            project.model("s.script", script, "custom", atomic=False)
        project.run("--select", "s.script", status=1)
        assert project.texts("select id from s.log") == (["1", "2"] if refusal else ["1"])

    def test_names_and_text_stay_what_they_are(self, project: Bench) -> None:
        task = "it's \\'); -- é"
        project.model("my-stage.order", "select '{{ TaskID }}' as task")
        project.model("s.b", f"select * from {ref('my-stage.order')}", connection="other")
        project.run("--task-name", task)
        assert project.texts("select * from s.b", "other") == [task]

    @pytest.mark.parametrize(
        ("producer", "consumer"), [("default", "other"), ("other", "default"), ("default", "default")]
    )
    def test_each_batch_is_delivered_once(self, project: Bench, producer: str, consumer: str) -> None:
        def take(column: str) -> None:
            sql = f"select {column} as id from {ref('s.a')}"
            project.model("t.b", sql, "incremental", connection=consumer, persist_inputs=True)

        positive = [{"name": "id", "tests": [{"accepted_values": [1, 2, 3, 4]}]}]
        project.model("s.a", _BATCH, "incremental", connection=producer, is_data_framed=True, columns=positive)
        take("id")
        project.run("--task-name", "1")
        take("nope")
        project.run("--task-name", "2", status=1)
        take("id")
        project.run("--task-name", "99", status=1)
        project.run("--select", "t.b")
        project.run("--task-name", "3", "--select", "s.a")
        project.run("--task-name", "4")
        project.run("--select", "t.b")
        assert project.texts("select * from t.b", consumer) == ["1", "2", "3", "4"]

    def test_a_view_of_another_database_and_a_scripts_frame(self, project: Bench) -> None:
        project.model("t.v", f"select * from {ref('s.a')}", "view")
        project.model("t.script", f"select v from {ref('t.v')}", "custom", is_data_framed=True, atomic=False)
        project.model("u.back", f"select * from {ref('t.script')}", connection="other", persist_inputs=True)
        for value in "12":
            project.model("s.a", _rows(f"1 {value}"), connection="other")
            project.run()
        assert project.texts("select * from u.back", "other") == ["2"]

    def test_overlapping_builds_wait_for_each_other(self, project: Bench) -> None:
        project.model("s.a", f"select id from (select 1 as id) as t {_NEWER}", "incremental")
        loaded = load_project(project.root)

        def one_run(_: int) -> None:
            with Run(loaded, Task("")) as run:
                build(run, BuildRequest(loaded.models["s.a"]), logging.getLogger(__name__))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(one_run, range(4)))
        assert project.texts("select * from s.a") == ["1"]

    def test_an_environment_builds_what_differs_on_a_copy_of_production(self, project: Bench) -> None:
        project.model("s.a", _rows("1 10", "2 20"))
        project.model("s.log", f"select id, v from {ref('s.a')}", "incremental")
        project.model("t.total", f"select sum(v) as total from {ref('s.log')}", "view")
        project.run()
        assert project.statuses("--env", "dev") == {}
        for added, runs, total in ((1, 2, "94"), (2, 1, "64")):
            project.model("s.log", f"select id, v + {added} as v from {ref('s.a')}", "incremental")
            for _ in range(runs):
                assert project.statuses("--env", "dev") == {"s.log": "ok", "t.total": "ok"}
            assert project.texts("select * from t__dev.total") == [total]
        assert project.statuses("--env", "dev", "--changed")["s.log"] == "unchanged"
        project.run("--env", "dev", "--full-refresh")
        assert (project.texts("select * from t__dev.total"), project.texts("select * from t.total")) == (["34"], ["30"])

    @pytest.mark.parametrize("edited", ["s.a", "t.b"])
    def test_an_environment_takes_no_batch_from_production(self, project: Bench, edited: str) -> None:
        def write(producer: str, consumer: str) -> None:
            project.model("s.a", _BATCH + producer, "incremental", is_data_framed=True)
            sql = f"select id from {ref('s.a')}{consumer}"
            project.model("t.b", sql, "incremental", connection="other", persist_inputs=True)

        write("", "")
        project.run("--task-name", "1")
        project.run("--task-name", "2", "--select", "s.a")
        write(*(" -- edited" * (name == edited) for name in ("s.a", "t.b")))
        for _ in range(2):
            project.run("--task-name", "9", "--env", "dev")
        assert project.texts("select * from t__dev.b", "other") == ["1", "2", *(["9"] if edited == "s.a" else [])]
        project.run("--task-name", "3")
        assert project.texts("select * from t.b", "other") == ["1", "2", "3"]

    def test_diff_and_dropping_an_environment(self, project: Bench) -> None:
        def found(*args: str) -> list[Any]:
            output = project.cli("diff", *args, "--format", "json")
            (table,) = json.loads(output[output.index("{") :])["tables"]
            return [table[key] for key in ("removed_rows", "added_rows", "changes_by_column")]

        old, new = _rows("1 'a'", "2 'b'", "3 null", "4 'd'"), _rows("1 'A'", "2 'b'", "3 null", "5 'd'", "6 null")
        project.model("s.a", old, **_KEY)
        project.model("t.b", new, connection="other")
        project.model("t.c", new)
        project.run()
        assert found("s.a", "t.b") == [1, 2, {"v": 1}]
        assert found("t.c", "t.b") == [0, 0, {}]
        project.model("s.a", new, **_KEY)
        project.model("t.c", old)
        project.run("--env", "dev")
        assert found("s.a", "--env", "dev") == [1, 2, {"v": 1}]
        assert found("t.c", "--env", "dev") == [3, 2, {}]
        assert "1   v       a           A" in project.cli("diff", "--env", "dev", "--exit-code", status=3)
        project.cli("env", "drop", "dev", "--yes")
        with project.session() as session:
            assert [name for name in session.relations() if "__dev" in name] == []

    def test_show_truncate_and_drop(self, project: Bench) -> None:
        project.model("s.a", _rows("1 4711"))
        project.run()
        assert "4711" in project.cli("show", "s.a", "--query")
        project.cli("truncate", "s.a", "--yes")
        assert "4711" not in project.cli("show", "s.a")
        project.cli("drop", "s.a", "--yes")
        assert "does not exist" in project.cli("show", "s.a", status=1)


def _refuses(project: Bench, feature: str, refused: set[str] | None, saying: str) -> bool:
    """Tell whether loading refuses the feature, and fail unless that is what the backend's author declared."""
    try:
        load_project(project.root)
    except ProjectError as error:
        assert saying in str(error)
        if refused is None:
            pytest.skip(f"The backend refuses {feature}. If it should, name that in the fixture `refused`.")
        assert feature in refused, str(error)
        return True
    assert feature not in (refused or ()), f"{feature} should be refused"
    return False
