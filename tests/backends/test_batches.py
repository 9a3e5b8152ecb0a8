"""Rows travel in batches of a bounded size, whatever their width."""

import dagster as dg
import pyarrow as pa
import pytest
from workspace import ref

from teal_dagster.backends.batches import BATCH_BYTES, BATCH_ROWS, split
from teal_dagster.project.resolver import Relation

NARROW, WIDE, WIDTH = 100_000, 1500, 20_000
NARROW_THEN_WIDE = f"""
select i, repeat('x', case when i > {NARROW} then {WIDTH} else 1 end) as body
from generate_series(1, {NARROW + WIDE}) t(i)
"""
ONE_BATCH = f"""
import pyarrow as pa
return pa.table({{"i": range(1, {NARROW + WIDE + 1}), "body": ["x"] * {NARROW} + ["x" * {WIDTH}] * {WIDE}}})
"""


def assert_bounded_and_whole(batches):
    assert max(batch.nbytes for batch in batches) <= BATCH_BYTES
    # Small batches would be slow.
    assert len(batches) < 20
    table = pa.Table.from_batches(batches)
    assert table["i"].to_pylist() == list(range(1, NARROW + WIDE + 1))
    assert list(map(len, table["body"].to_pylist())) == [1] * NARROW + [WIDTH] * WIDE


def test_an_export_stays_bounded_when_wide_rows_follow_narrow_ones(ws):
    ws.model("s.a", NARROW_THEN_WIDE)
    ws.run()
    relation = Relation("s", "a")
    with ws.session() as session, session.export(relation, session.columns(relation), "duckdb") as frame:
        batches = list(frame.batches)
    assert_bounded_and_whole(batches)
    assert len(batches[0]) >= BATCH_ROWS


@pytest.mark.parametrize("body", ["'x'", "'x'::blob", "['x']"])
def test_narrow_rows_leave_duckdb_in_full_batches(duck, body):
    duck.model("s.a", f"select i, {body} as body from range({BATCH_ROWS + 1}) t(i)")
    duck.run()
    relation = Relation("s", "a")
    with duck.session() as session, session.export(relation, session.columns(relation), "duckdb") as frame:
        assert [len(batch) for batch in frame.batches] == [BATCH_ROWS, 1]


def test_a_python_result_is_kept_in_bounded_batches_and_arrives_whole(ws):
    ws.python("s.a", ONE_BATCH)
    ws.model("s.b", f"select count(distinct i), sum(length(body)) from {ref('s.a')}")
    ws.cli("run")
    assert ws.rows("s.b") == [(NARROW + WIDE, NARROW + WIDE * WIDTH)]
    (kept,) = (ws.root / ".teal").rglob("*.arrow")
    assert_bounded_and_whole(list(pa.ipc.open_stream(kept)))


@pytest.mark.parametrize("producer", ["sql", "python"])
def test_a_users_reader_gives_bounded_batches(ws, producer):
    ws.model("s.a", NARROW_THEN_WIDE) if producer == "sql" else ws.python("s.a", ONE_BATCH)
    batches = []

    @dg.asset(ins={"rows": dg.AssetIn(["s", "a"])})
    def mine(rows: pa.RecordBatchReader) -> None:
        # This would wait, if the reader still had a hold on the table.
        ws.sql("drop table if exists s.a")
        batches.extend(rows)

    assert ws.materialize(mine).success
    assert_bounded_and_whole(batches)


def test_a_users_reader_can_be_stored_as_it_is_read(ws):
    ws.model("s.a", NARROW_THEN_WIDE)
    ws.model("s.empty", "select 1 as x where false")

    @dg.asset(key=["mine", "copy"], ins={"rows": dg.AssetIn(["s", "a"])}, io_manager_key="teal_io_default")
    def copy(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
        return rows

    @dg.asset(ins={"rows": dg.AssetIn(copy.key), "empty": dg.AssetIn(["s", "empty"])})
    def counts(rows: pa.RecordBatchReader, empty: pa.RecordBatchReader):
        return sum(map(len, rows)), empty.schema.names, sum(map(len, empty))

    assert ws.materialize(copy, counts).output_for_node("counts") == (NARROW + WIDE, ["x"], 0)
    assert ws.sql("select sum(length(body)) from mine.copy") == [(NARROW + WIDE * WIDTH,)]


def test_a_value_that_arrow_cannot_hold_fails_a_reader_before_the_asset_starts(ws):
    ws.model(
        "s.a",
        "select cast(case when i = 200000 then 'infinity' end as date) as sold from generate_series(1, 200000) t(i)",
    )

    @dg.asset(ins={"rows": dg.AssetIn(["s", "a"])})
    def mine(rows: pa.RecordBatchReader) -> None:
        pass

    (failure,) = ws.materialize(mine).get_step_failure_events()
    assert "The column 'sold'" in failure.event_specific_data.error.to_string()


def test_a_row_over_the_size_comes_alone():
    batch = pa.record_batch({"body": ["x", "x" * BATCH_BYTES * 2, "x", "x"]})
    assert [len(one) for one in split([batch])] == [1, 1, 2]


@pytest.mark.parametrize("kind", [pa.dictionary(pa.int32(), pa.string()), pa.string_view()], ids=str)
def test_text_that_every_slice_would_share_is_not_cut(kind):
    batch = pa.record_batch({"body": pa.array([f"{i:020}" for i in range(600_000)], kind)})
    assert batch.nbytes > BATCH_BYTES
    assert [len(one) for one in split([batch])] == [600_000]
