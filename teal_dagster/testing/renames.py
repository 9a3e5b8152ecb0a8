"""The tests of `renamed_from` and `prune`."""

from __future__ import annotations

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.materialize.build import build
from teal_dagster.engine.run import Run
from teal_dagster.engine.state import records
from teal_dagster.engine.task import Task, command_task
from teal_dagster.errors import TealError
from teal_dagster.loader.load import load_project
from teal_dagster.testing.bench import Bench, ref


def build_models(project: Bench, task: object, *names: str) -> None:
    loaded = load_project(project.root)
    named: Task = command_task(loaded, str(task))
    with Run(loaded, named) as run:
        for name in names:
            build(run, BuildRequest(loaded.models[name]), logging.getLogger(__name__))


def delete_models(project: Bench, *names: str) -> None:
    for name in names:
        (project.root / f"assets/models/{name.replace('.', '/')}.sql").unlink()


def _stored(project: Bench) -> tuple[set[str], set[str]]:
    """Return the relations and the records."""
    with project.session() as session:
        relations = {one for one in session.relations() if one.startswith(("s.", "t.", "_teal."))}
        return relations - {"_teal.models"}, set(records.peek_all(session, ""))


class RenameTests:
    def test_a_rename_keeps_rows_indexes_and_deliveries(self, project: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
        def models(producer: str, consumer: str, *former: str) -> None:
            was: list[dict[str, Any]] = [{"renamed_from": name} for name in former] or [{}, {}]
            sql = "select {{ TaskID }} as id"
            project.model(producer, sql, "incremental", is_data_framed=True, primary_key_fields=["id"], **was[0])
            project.model(consumer, f"select id from {ref(producer)}", "incremental", persist_inputs=True, **was[1])

        def killed(*_: object) -> None:
            raise TealError("killed")

        models("s.old", "s.reader")
        build_models(project, 1, "s.old", "s.reader")
        build_models(project, 2, "s.old")
        # The consumer stores this batch, and dies before it can tell the producer.
        with monkeypatch.context() as patch:
            patch.setattr("teal_dagster.engine.transfer.deliveries.Deliveries.acknowledge", lambda _: None)
            build_models(project, 2, "s.reader")
        build_models(project, 3, "s.old")
        delete_models(project, "s.old", "s.reader")
        models("t.fresh", "t.copy", "s.old", "s.reader")
        assert "nothing to prune" in project.cli("prune")
        for last_step in ("engine.renames.as_renamed", "engine.state.records.delete"):
            with monkeypatch.context() as patch, pytest.raises(TealError, match="killed"):
                patch.setattr(f"teal_dagster.{last_step}", killed)
                build_models(project, 9, "t.fresh")
        build_models(project, 4, "t.fresh")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda task: build_models(project, task, "t.copy"), (5, 6)))
        assert project.texts("select id from t.fresh") == project.texts("select id from t.copy") == list("1234")
        relations, recorded = _stored(project)
        assert {one for one in relations if "t_fresh" not in one} == recorded == {"t.fresh", "t.copy"}
        with project.session() as session:
            indexes = {index.name for index in session.indexes(session.backend.relation("t", "fresh"))}
        assert indexes <= {"fresh_pkey"}
        with pytest.raises(TealError):
            build_models(project, 4, "t.fresh")
        project.outside("s.old", "select 7 as id")
        build_models(project, 5, "t.fresh", "t.copy")
        assert project.texts("select id from t.copy union all select id from s.old") == list("123457")

    def test_a_renamed_feed_remembers_its_deletes_and_a_reader_moves_it(self, project: Bench) -> None:
        def feed(name: str, rows: str, **more: Any) -> None:
            sql = " union all ".join(f"select {one[0]} as id, {one[1]} as v, {one[2]} as gone" for one in rows.split())
            keys = {"primary_key_fields": ["id"], "latest_by": "v", "delete_when": "gone = 1"}
            project.model(name, sql, "incremental", strategy="merge", **keys, **more)

        feed("s.old", "110 251")
        project.model("s.v", "select 1 as x", "view")
        build_models(project, 1, "s.old", "s.v")
        delete_models(project, "s.old", "s.v")
        feed("s.fresh", "240 310 411", renamed_from="s.old")
        project.model("t.v", f"select id from {ref('s.fresh')}", "view", renamed_from="s.v")
        project.outside("s.fresh", "select 1 as x")
        with pytest.raises(TealError, match=r"Both s\.old and s\.fresh exist"):
            build_models(project, 2, "s.fresh")
        project.cli("drop", "s.fresh", "--yes")
        build_models(project, 2, "t.v")
        assert project.texts("select id from t.v") == ["1"]
        build_models(project, 3, "s.fresh")
        assert project.texts("select id from t.v") == ["1", "3"]
        assert {one for one in _stored(project)[0] if "s_fresh" not in one} == {"s.fresh", "t.v"}

    def test_prune_drops_only_what_the_project_built(self, project: Bench) -> None:
        project.profile["name"] = "neighbour"
        project.model("t.theirs", "select 1 as x")
        build_models(project, 1, "t.theirs")
        project.profile["name"] = "shop"
        plain = ["s.gone", "s.stays", "s.dropped", "s.replaced", "s.source", "s.moved"]
        for name in plain:
            project.model(name, "select 1 as x")
        project.model("s.a", f"select x from {ref('s.gone')}", "view")
        project.model("s.b", f"select x from {ref('s.a')}", "view")
        project.model("s.log", "select 1 as x", "incremental", is_data_framed=True)
        project.model("s.copy", f"select x from {ref('s.log')}", "incremental", connection="other")
        build_models(project, 1, *plain, "s.a", "s.b", "s.log", "s.copy", "s.log")
        project.cli("drop", "s.dropped", "--yes")
        for name in ("s.dropped", "s.replaced", "s.by_hand"):
            project.outside(name, "select 2 as x")
        delete_models(project, "t.theirs", "s.gone", "s.dropped", "s.replaced", "s.source", "s.a", "s.b")
        delete_models(project, "s.log", "s.copy")
        project.profile["sources"] = [{"name": "s.source"}]
        project.model("s.moved", "select 1 as x", connection="other")
        before = _stored(project)
        assert "s.gone" in project.cli("prune", status=2)
        for name in ("t.theirs", "s.by_hand", "s.stays"):
            project.cli("prune", name, "--yes", status=2)
        assert _stored(project) == before
        project.cli("prune", "--yes")
        assert before[0] - _stored(project)[0] == {"s.gone", "s.a", "s.b"}
        assert "Dropped s.copy" in project.cli("prune", "s.log", "s.copy", "--yes")
        recorded = {"t.theirs", "s.stays", "s.replaced", "s.moved"}
        assert _stored(project) == (recorded | {"s.dropped", "s.source", "s.by_hand"}, recorded)
