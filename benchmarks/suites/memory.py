"""Compare the peak memory of moving wide rows with their size, on each way that rows can take."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options
from benchmarks.database import Database, DuckDB
from benchmarks.generator.layout import write_files
from benchmarks.generator.teal import ref
from benchmarks.postgres import throwaway_postgres
from benchmarks.process import execute, reported, with_peak
from benchmarks.project import Project, SqlModel
from benchmarks.report import machine, progress, table

_MD5_LENGTH = 32
_READER = """
import json, sys
import dagster as dg, pyarrow as pa, pyarrow.compute as pc
from teal_dagster import teal_definitions

@dg.asset(ins={"rows": dg.AssetIn(sys.argv[1].split("."))})
def measure(rows: pa.RecordBatchReader) -> None:
    print(json.dumps({"bytes": sum(pc.sum(pc.binary_length(batch["body"])).as_py() for batch in rows)}))

ours = teal_definitions(".")
dg.materialize([*ours.assets, measure], selection=[measure], resources=ours.resources)
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=options.at_least(1), default=60_000, help="rows in the table")
    parser.add_argument("--width", type=options.at_least(_MD5_LENGTH), default=20_000, help="bytes in a row")
    parser.add_argument("--memory-limit", help="DuckDB's memory_limit")


def main(args: Namespace) -> None:
    repeats = args.width // _MD5_LENGTH
    size = args.rows * repeats * _MD5_LENGTH
    query = f"select i, repeat(md5(cast(i as text)), {repeats}) as body from generate_series(1, {args.rows}) t(i)"
    peaks = {}
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        folder = Path(temporary)
        duckdb = DuckDB(folder / "store.duckdb", args.memory_limit)
        for source, target in ((duckdb, postgres), (postgres, duckdb)):
            progress(f"From {source.name}")
            made, sent = f"bench.made_in_{source.type_name}", f"bench.sent_to_{target.type_name}"
            source.execute("create schema if not exists bench", f"create table {made} as {query}")
            models = [SqlModel(made, source, query), SqlModel(sent, target, f"select * from {ref(made)}")]
            project = Project(folder / source.type_name, models)
            peaks[f"{source.name} to {target.name}"] = project.build(sent).peak_mb
            _require_size(_stored_size(target, sent), size)
            peaks[f"{source.name} to a `RecordBatchReader`"] = _read(project, made, size)
        title = (
            f"{args.rows:,} rows of {args.width:,} bytes, with DuckDB's `memory_limit` {args.memory_limit or 'unset'}."
        )
        rows = [[name, f"{peak:,.0f}", f"{peak * 1e6 / size:.2f}"] for name, peak in peaks.items()]
        header = ["Route", "Peak memory (MB)", "Peak / the rows' size"]
        print(title, table(header, rows), machine(postgres.version()), sep="\n\n")


def _read(project: Project, model: str, size: int) -> float:
    write_files(project.folder, [("reader.py", _READER)])
    read, usage = reported(execute(with_peak([sys.executable, "reader.py", model]), project.folder))
    _require_size(read["bytes"], size)
    return float(usage["peak_bytes"] / 1e6)


def _stored_size(database: Database, relation: str) -> int:
    with database.connect() as connection:
        return int(connection.execute(f"select sum(length(body)) from {relation}").fetchone()[0])


def _require_size(found: int, expected: int) -> None:
    if found != expected:
        raise BenchmarkError(f"{found:,} bytes arrived, not {expected:,}")
