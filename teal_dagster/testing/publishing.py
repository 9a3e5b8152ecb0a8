"""The tests of hooks, comments and declared types."""

from __future__ import annotations

from typing import Any

import pytest

from teal_dagster.backends.comments import WHOLE, Comments
from teal_dagster.backends.session import Session
from teal_dagster.testing.bench import Bench, ref


def _comments(session: Session, table: str) -> Comments:
    if not session.comments_class:
        pytest.skip("The backend has no comments")
    comments: Comments = session.comments_class(session, session.backend.relation("s", table))
    return comments


class PublishingTests:
    def test_hooks_run_around_the_rows(self, project: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
        project.model("t.first", "select 7 as id")
        project.outside("audit.log", "select cast(9 as decimal(9, 0)) as n")
        with project.session() as session:
            atomic = session.backend.transactional_ddl
        hooks: dict[str, Any] = {
            "before": f"insert into audit.log select id from {ref('t.first')}",
            "after": ["insert into audit.log select count(*) from {{ this() }}", "select {{ ENV('LAST', '1') }}"],
        }
        project.model("s.a", "select 1 as id", "incremental", **hooks)
        if not atomic:
            assert "cannot roll this 'before' hook back" in project.run(status=2)
            project.model("s.a", "select 1 as id", "incremental", atomic=False, **hooks)
        project.run()
        monkeypatch.setenv("LAST", "no_such_column")
        assert "a.sql:1" in project.run("--changed", status=1)
        assert project.texts("select * from audit.log") == (["1", "7", "9"] if atomic else ["1", "2", "7", "7", "9"])
        assert project.texts("select * from s.a") == ["1"] * (1 if atomic else 2)
        monkeypatch.delenv("LAST")
        assert project.statuses("--changed")["s.a"] == ("unchanged" if atomic else "ok")

    def test_descriptions_and_types_take_effect_without_a_build(self, project: Bench) -> None:
        def write(text: str, digits: int = 9) -> None:
            columns = [{"name": "ID", "description": text, "type": f"decimal({digits}, 2)"}]
            columns.append({"name": "v", "description": text})
            sql = "select cast(1 as decimal(9, 2)) as id, 'a' as v, 2 as w"
            project.model("s.a", sql, "incremental", description=text, columns=columns, primary_key_fields="id")
            project.model("s.b", sql, "view", description=text, columns=columns)

        def stored(table: str) -> dict[str, str]:
            with project.session() as session:
                return {key: text for key, text in _comments(session, table).read().items() if text}

        for text in ("First.", "It's 100% \\ {é};\n-- `x`"):
            write(text)
            assert set(project.statuses("--changed").values()) == {"ok" if text == "First." else "unchanged"}
            assert stored("a") == dict.fromkeys([WHOLE, "id", "v"], text)
        with project.session() as session:
            assert _comments(session, "b").read() in ({}, {WHOLE: text, "id": text, "v": text, "w": ""})
            _comments(session, "a").write(by_hand := {"v": "Theirs.", "w": "Also theirs."})
        write("", digits=8)
        assert "'ID' is declared as decimal(8, 2)" in project.cli("check", "--connections", status=2)
        assert "'ID' is declared as decimal(8, 2)" in project.run("--changed", status=1)
        write("")
        project.run("--changed")
        assert (stored("a"), stored("b"), project.texts("select v from s.a")) == (by_hand, {}, ["a"])

    def test_check_finds_a_change_that_would_lose_history(self, project: Bench) -> None:
        project.model("s.a", "select 1 as id, 2 as v")
        project.model("s.b", f"select id, v from {ref('s.a')}", "incremental")
        project.run()
        for columns, says in (
            ("id", "no longer returns the column 'v'"),
            ("id, 'x' as v", "'v' is stored as"),
            ("id, null as v, 3 as w", "Checked the SQL of"),
        ):
            project.model("s.b", f"select {columns} from {ref('s.a')}", "incremental")
            assert says in project.cli("check", "--connections", status=0 if "null" in columns else 2)
