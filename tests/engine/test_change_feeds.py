"""Change feeds and `strategy: replace` beside other features. The shared suite has their rules."""

import pytest
from workspace import ref

from teal_dagster.backends.aside import AsideDraft
from teal_dagster.engine.state import records
from teal_dagster.testing.change_feeds import FEED, apply, changes


def test_keys_that_do_not_fit_are_refused(duck):
    duck.model("s.a", "select 1 as id", "incremental", latest_by="seq", delete_when="true", replace_by=["id"])
    duck.model("s.b", "select 1 as id", "incremental", strategy="replace")
    duck.model("s.c", "select 1 as id", "incremental", **FEED | {"latest_by": "id"})
    output = duck.cli("check", status=2)
    for text in ("'latest_by' needs", "'delete_when' needs", "'replace_by' needs", "needs 'replace_by'", "of the key"):
        assert text in output


def test_check_binds_the_keys(ws):
    rows = changes("1 'a' 1")
    ws.model("s.good", rows, "incremental", **FEED)
    ws.model("s.a", rows, "incremental", **FEED | {"latest_by": "sek", "delete_when": "opp = 'D'"})
    ws.model("s.b", rows, "incremental", strategy="replace", replace_by=["idd"])
    output = ws.cli("check", "--connections", status=2)
    for text in ("a.sql:1: 'latest_by' names", "a.sql:1: 'delete_when' must", "b.sql:1: 'replace_by' names"):
        assert text in output
    assert "good.sql" not in output


def test_an_environment_knows_productions_deletes_and_adds_none(anywhere):
    apply(anywhere, FEED, "1 'D' 5", "2 'b' 1")
    anywhere.model("s.a", changes("1 'late' 4", "2 'D' 9", "3 'c' 1"), "incremental", **FEED)
    anywhere.run("--env", "dev")
    assert anywhere.texts("select id, v from s__dev.a") == ["3|c"]
    assert apply(anywhere, FEED, "2 'B' 2") == ["2|B"]


@pytest.mark.parametrize(("published", "rows"), [(False, ["2|late"]), (True, [])])
def test_tombstones_count_exactly_if_the_swap_happened(workspace_on, monkeypatch, published, rows):
    ws = workspace_on("clickhouse")
    apply(ws, FEED, "1 'D' 5", "2 'b' 1")
    publish = records.publish

    def die_at_the_swap(draft: AsideDraft, *args):
        publish(draft, *args)
        if published:
            draft.swap()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(records, "publish", die_at_the_swap)
        apply(ws, FEED, "2 'D' 9")
    assert apply(ws, FEED, "1 'late' 2", "2 'late' 2") == rows


def test_replace_takes_waiting_batches_in_order(duck):
    duck.model("s.sent", "select 1 as id, {{ TaskID }} as v", "incremental", is_data_framed=True)
    profile = {"strategy": "replace", "replace_by": ["id"], "persist_inputs": True}
    duck.model("s.a", f"select * from {ref('s.sent')}", "incremental", **profile)
    duck.run("--task-name", "1")
    duck.run("--task-name", "2", "--select", "s.sent")
    duck.run("--task-name", "3")
    assert duck.rows("s.a") == [(1, 3)]
