"""What the shared suite leaves out of renaming and pruning."""

import pytest
from workspace import ref

from teal_dagster.errors import TealError
from teal_dagster.testing.renames import build_models, delete_models


def test_an_environment_copies_from_the_former_name_and_moves_nothing(duck):
    def models(producer, **more):
        duck.model(producer, "select {{ TaskID }} as id", "incremental", is_data_framed=True, **more)
        duck.model("s.copy", f"select id from {ref(producer)}", "incremental", persist_inputs=True)

    models("s.old")
    build_models(duck, 1, "s.old", "s.copy")
    build_models(duck, 2, "s.old")
    delete_models(duck, "s.old")
    models("s.fresh", renamed_from="s.old")
    duck.run("--env", "pr", "--task-name", "3")
    assert duck.column("s__pr.fresh") == duck.column("s__pr.copy") == [1, 2, 3]
    assert "2 -> 3" in duck.cli("diff", "--env", "pr", "s.fresh")
    delete_models(duck, "s.copy")
    duck.cli("prune", "s.copy", "--env", "pr", "--yes")
    assert (set(duck.tables("s")), set(duck.tables("s__pr"))) == ({"old", "copy"}, {"fresh"})


def test_a_deleted_view_gives_way_to_a_column_change_unless_someone_replaced_it(pg):
    pg.model("s.early", "select 1 as x, 2 as y")
    views = {"s.gone": "y", "s.works": "x", "s.taken": "y"}
    for name, column in views.items():
        pg.model(name, f"select {column} from {ref('s.early')}", "view")
    build_models(pg, 1, "s.early", *views)
    delete_models(pg, "s.early", *views)
    pg.sql("create or replace view s.taken as select y + 1 as y from s.early")
    pg.model("t.fresh", "select cast(1 as bigint) as x", renamed_from="s.early")
    with pytest.raises(TealError, match=r"would break s\.taken, which"):
        build_models(pg, 2, "t.fresh")
    pg.sql("drop view s.taken")
    build_models(pg, 2, "t.fresh")
    assert (set(pg.tables("s")), pg.rows("s.works")) == ({"works"}, [(1,)])


def test_a_python_result_is_renamed_and_pruned(duck):
    def results():
        return [path.name.rsplit(".", 2)[0] for path in duck.root.rglob("*.arrow")]

    code = "import pyarrow\nreturn pyarrow.table({'x': [1]})"
    duck.python("s.old", code)
    duck.model("s.reader", "select 1 as x")
    build_models(duck, 1, "s.old")
    (duck.root / "assets/models/s/old.py").unlink()
    duck.listed.clear()
    duck.python("s.fresh", code, renamed_from="s.old")
    duck.model("s.reader", f"select x + 1 as x from {ref('s.fresh')}")
    build_models(duck, 2, "s.reader", "s.fresh")
    assert (duck.column("s.reader"), results()) == ([2], ["s.fresh"])
    (duck.root / "assets/models/s/fresh.py").unlink()
    duck.listed.clear()
    duck.model("s.reader", "select 1 as x")
    duck.cli("prune", "--yes")
    assert results() == []


def test_a_table_of_format_1_is_pruned_only_by_name(duck):
    duck.model("s.a", "select 1 as x")
    build_models(duck, 1, "s.a")
    duck.sql("create table s.early as select 1; insert into _teal.models values ('s.early', 1, 'table', 'v', '{}')")
    assert "an earlier release" in duck.cli("prune", "--yes")
    assert "early" in duck.tables("s")
    duck.cli("prune", "s.early", "--yes")
    assert set(duck.tables("s")) == {"a"}


def test_a_former_name_must_be_free(duck):
    duck.profile["sources"] = [{"name": "app.orders"}]
    for name, former in {"a": "s.b", "b": "app.orders", "c": "s.x", "d": "s.x", "e": "_teal.models"}.items():
        duck.model(f"s.{name}", "select 1 as x", renamed_from=former)
    output = duck.cli("check", status=2)
    for text in ("a.sql:1", "still a model", "still a source", "is renamed from too", "reserved schema"):
        assert text in output


def test_duckdb_keeps_what_others_added_to_a_moved_table(duck):
    duck.sql(
        'create schema s; create table s."a (b" (id integer check (id > 0), v integer default 7); '
        'create unique index theirs on s."a (b" (id); insert into s."a (b" values (1, 1)'
    )
    duck.model("s.fresh", "select 2 as id, 2 as v", "incremental", renamed_from="s.a (b")
    build_models(duck, 1, "s.fresh")
    duck.sql("insert into s.fresh (id) values (3)")
    assert (duck.rows("s.fresh"), duck.indexes()) == ([(1, 1), (2, 2), (3, 7)], {"theirs"})
