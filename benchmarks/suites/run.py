"""Time the first build of a generated project: teal-dagster, dagster-dbt and DuckDB alone."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.contenders import dagster_dbt, ours, ours_on_stock_storage, plain_duckdb
from benchmarks.dbt_venv import PEER, ensure_dbt_venv
from benchmarks.generator import DATABASE, SHAPES, build_shape
from benchmarks.report import print_times
from benchmarks.timing import race
from benchmarks.verify import require_same_rows


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_timing_options(parser)
    options.add_dbt_options(parser)
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0], help="the form of the graph")
    parser.add_argument("--stock-storage", action="store_true", help="also time us with the peer's dagster.yaml")


def main(args: Namespace) -> None:
    scripts = ensure_dbt_venv(args.dbt_venv)
    models = build_shape(args.shape, args.models, args.rows, args.seed)
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        work = Path(temporary)
        teal = ours(work / "teal", models, args.threads)
        contenders = [teal, dagster_dbt(work / "dbt", models, args.threads, scripts, metadata=False)]
        if args.dbt_metadata:
            contenders.append(dagster_dbt(work / "dbt_metadata", models, args.threads, scripts, metadata=True))
        if args.stock_storage:
            contenders.append(ours_on_stock_storage(work / "teal_stock", models, args.threads))
        contenders.append(plain_duckdb(work / "sql", models))
        databases = {contender.name: contender.folder / DATABASE for contender in contenders}
        relations = [model.name for model in models]
        seconds = race(contenders, args.repeats, verify=lambda: require_same_rows(databases, relations))
    title = (
        f"First build of {args.models} models (--shape {args.shape} --rows {args.rows} --seed {args.seed} "
        f"--threads {args.threads} --repeats {args.repeats}). All tools gave the same rows."
    )
    print_times(title, seconds, baseline=teal.name)
    print(f"Peer: {', '.join(PEER)}.")
