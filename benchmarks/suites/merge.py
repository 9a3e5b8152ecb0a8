"""Time `strategy: merge` beside hand-written SQL, on DuckDB and on PostgreSQL."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options
from benchmarks.database import Database, DuckDB
from benchmarks.generator import mixed
from benchmarks.generator.teal import ref
from benchmarks.merge_forms import hand_written, merged_rows
from benchmarks.postgres import throwaway_postgres
from benchmarks.project import OURS, Project, SqlModel
from benchmarks.report import against, machine, progress, times_table
from benchmarks.timing import Trial, take_turns
from benchmarks.verify import require_fingerprint

_BASE, _CHANGES, _MERGED, _BY_HAND = "bench.base", "bench.changes", "bench.merged", "bench.by_hand"
_TARGET = 1.5


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    parser.add_argument("--changes", type=options.at_least(2), default=200_000, help="half updates, half inserts")
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    if args.changes // 2 > args.rows:
        raise BenchmarkError("half of --changes are updates, so it can be at most twice --rows")
    sections = []
    with TemporaryDirectory(prefix="teal-bench-") as temporary, throwaway_postgres() as postgres:
        work = Path(temporary)
        for database in (DuckDB(work / "store.duckdb"), postgres):
            progress(f"Preparing {database.name}")
            project = Project(work / database.type_name, _models(database, args))
            sections += _report(database, take_turns(_trials(project, database), args.repeats))
        title = (
            f"Merging {args.changes:,} rows, half of them new, into {args.rows:,} on a two-column key "
            f"(--seed {args.seed} --repeats {args.repeats}). Times include the commit. All gave the same rows."
        )
        print(title, *sections, machine(postgres.version()), sep="\n\n")


def _models(database: Database, args: Namespace) -> list[SqlModel]:
    updates = args.changes // 2
    spread_over_the_table = mixed.numbers(0, updates, step=args.rows // updates)
    changed = f"{spread_over_the_table} union all {mixed.numbers(args.rows, args.changes - updates)}"
    query = f"select * from {{% if IsIncremental() %}}{ref(_CHANGES)}{{% else %}}{ref(_BASE)}{{% endif %}}"
    profile = {"materialization": "incremental", "strategy": "merge", "primary_key_fields": list(mixed.KEY)}
    return [
        SqlModel(_BASE, database, mixed.rows(mixed.numbers(0, args.rows), args.seed)),
        # Real changes do not arrive in the order of the key.
        SqlModel(_CHANGES, database, f"{mixed.rows(changed, args.seed + 1)} order by note"),
        SqlModel(_MERGED, database, query, profile),
    ]


def _trials(project: Project, database: Database) -> dict[str, Trial]:
    project.build(_BASE)
    project.build(_CHANGES)
    database.execute(f"create table {_BY_HAND} as {merged_rows(_BASE, _CHANGES)}")
    expected = database.fingerprints([_BY_HAND])[_BY_HAND]
    database.drop(_BY_HAND)

    def measure(tool: str, relation: str, merge: Trial) -> float:
        database.settle()
        seconds = merge()
        require_fingerprint(database, relation, expected, tool)
        database.drop(relation)
        return seconds

    def ours() -> float:
        project.build(_MERGED)
        return measure(OURS, _MERGED, lambda: project.build(_MERGED).seconds)

    def by_hand(form: str, statements: list[str]) -> float:
        database.execute(
            f"create table {_BY_HAND} as select * from {_BASE}",
            f"create unique index by_hand_key on {_BY_HAND} ({', '.join(mixed.KEY)})",
        )
        return measure(form, _BY_HAND, lambda: database.execute(*statements))

    return {OURS: ours} | {form: partial(by_hand, form, sql) for form, sql in hand_written(_BY_HAND, _CHANGES).items()}


def _report(database: Database, seconds: dict[str, list[float]]) -> list[str]:
    best = min(seconds.keys() - {OURS}, key=lambda form: median(seconds[form]))
    ratio = median(seconds[OURS]) / median(seconds[best])
    verdict = against(ratio, f"at most {_TARGET}", ratio <= _TARGET)
    return [f"{database.name}: ratio to the best hand-written form, {verdict}.", times_table(seconds, baseline=best)]
