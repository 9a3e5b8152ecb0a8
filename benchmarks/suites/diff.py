"""Time a keyed `diff` beside a hand-written full join, on DuckDB."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options
from benchmarks.database import DuckDB
from benchmarks.generator import mixed
from benchmarks.process import execute
from benchmarks.project import Project, SqlModel, our_command
from benchmarks.report import print_times
from benchmarks.timing import take_turns, timed

_BY_HAND = "import sys, duckdb; print(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchone()[0])"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table_options(parser)
    parser.set_defaults(rows=10_000_000)
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    # A hundredth of the rows goes, a hundredth comes, and a hundredth changes.
    old, shifted = (mixed.rows(mixed.numbers(start, args.rows), args.seed) for start in (0, args.rows // 100))
    new = f"select * replace (if(hash(note) % 100 = 0, 'edited', note) as note) from ({shifted})"
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        database, profile = DuckDB(Path(temporary, "store.duckdb")), {"primary_key_fields": list(mixed.KEY)}
        models = [SqlModel("bench.old", database, old, profile), SqlModel("bench.new", database, new, profile)]
        project = Project(Path(temporary, "project"), models)
        for model in models:
            project.build(model.name)
        with database.connect() as connection:
            names = [name for name, *_ in connection.execute("describe bench.old").fetchall()]
        changed: set[int] = set()

        def ours() -> None:
            output = execute(our_command("diff", "bench.old", "bench.new", "--format", "json"), project.folder)
            changed.add(json.loads(output)["tables"][0]["changed_rows"])

        def by_hand() -> None:
            changed.add(int(execute([sys.executable, "-c", _BY_HAND, database.path, _full_join(names)]).split()[-1]))

        seconds = take_turns({"full join": lambda: timed(by_hand), "diff": lambda: timed(ours)}, args.repeats)
    if len(changed) != 1:
        raise BenchmarkError(f"the counts of changed rows differ: {changed}")
    print_times(f"Two tables of {args.rows:,} rows (--seed {args.seed}), whole processes.", seconds, "full join")


def _full_join(names: list[str]) -> str:
    gone, new = (f"{side}.{next(iter(mixed.KEY))} is null" for side in "ba")
    differing = [f"a.{name} is distinct from b.{name}" for name in names if name not in mixed.KEY]
    both = f"not ({gone} or {new})"
    counts = [f"{both} and ({' or '.join(differing)})", gone, new, *(f"{both} and {one}" for one in differing)]
    matching = " and ".join(f"a.{name} = b.{name}" for name in mixed.KEY)
    return (
        f"select {', '.join(f'count_if({one})' for one in counts)} from bench.old a full join bench.new b on {matching}"
    )
