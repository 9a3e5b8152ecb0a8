"""Time the commands around a build, on a project and on one ten times as large, and print how each grows."""

import re
import shutil
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options
from benchmarks.database import DuckDB
from benchmarks.generator import DATABASE, Model, build_dag, featured, write_files
from benchmarks.generator.layout import sql_path
from benchmarks.process import execute
from benchmarks.project import our_command
from benchmarks.report import machine, progress, table
from benchmarks.timing import cpu_timed

_SMALLEST, _FACTOR = 3, 10
# Less than this beyond the smallest project's time is noise.
_MEASURABLE_SECONDS = 0.1


@dataclass(frozen=True)
class _Step:
    command: str
    prints: str  # a pattern, which shows that it did its job
    case: str = ""
    status: int = 0

    @property
    def name(self) -> str:
        return f"`{self.command}`{self.case and ', '}{self.case}"

    def run(self, folder: Path) -> float:
        command, outputs = our_command(*self.command.split()), []
        seconds = cpu_timed(lambda: outputs.append(execute(command, folder, status=self.status)))
        if not re.search(self.prints, outputs[0]):
            raise BenchmarkError(f"{self.name} did not print '{self.prints}':\n{outputs[0][-2000:]}")
        return seconds


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", type=options.at_least(_SMALLEST + 1), default=30, help="and ten times as many")
    parser.add_argument("--rows", type=options.at_least(10), default=100, help="rows in each staging model")
    parser.add_argument("--seed", type=int, default=1, help="picks the graph and the queries")
    options.add_repeats_option(parser)


def main(args: Namespace) -> None:
    sizes = (_SMALLEST, args.models, args.models * _FACTOR)
    seconds: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for size in sizes * args.repeats:
        with TemporaryDirectory(prefix="teal-bench-") as temporary:
            for step in _steps(Path(temporary), build_dag(size, args.rows, args.seed)):
                seconds[step.name][size].append(took := step.run(Path(temporary)))
                progress(f"{size} models, {step.name}: {took:.2f} s")
    rows = []
    for name, by_size in seconds.items():
        least, small, large = (median(by_size[size]) for size in sizes)
        net = f"{(large - least) / (small - least):.1f}" if small - least >= _MEASURABLE_SECONDS else "-"
        rows.append([name, f"{least:.2f}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", net])
    title = (
        f"CPU seconds of whole processes (--rows {args.rows} --seed {args.seed} --repeats {args.repeats}). Net growth "
        f"leaves out the time for {_SMALLEST} models; in step with the project it would be "
        f"{(sizes[2] - _SMALLEST) / (sizes[1] - _SMALLEST):.1f}."
    )
    header = ["Command", *(f"{size} models" for size in sizes), "Growth", "Net growth"]
    print(title, table(header, rows), machine(), sep="\n\n")


def _steps(folder: Path, models: list[Model]) -> Iterator[_Step]:
    """A project's life. What happens between the steps is not timed."""
    database, count = DuckDB(folder / DATABASE), len(models)
    write_files(folder, featured.files(models))
    database.path.parent.mkdir()
    create_source = f"create table {featured.SOURCE} as select -1 as id"
    database.execute("create schema app", create_source)
    yield _Step("run", r"Models: \d+ ok\.")
    yield _Step("check", "No mistakes")
    yield _Step("explain", models[-1].name)
    yield _Step("test --unit", rf"\b{sum(bool(model.upstreams) for model in models)} ok")
    yield _Step("run --changed", r"Models: \d+ unchanged", "nothing to do")

    with (folder / sql_path("assets/models", models[-1].name)).open("a") as leaf:
        leaf.write("-- edited\n")
    yield _Step("run --env leaf", "Models: 1 ok", "one model edited")
    write_files(folder, featured.files(models, first_id=-1))
    yield _Step("run --env dev", f"Models: {count} ok", "all edited")
    yield _Step("diff --env dev", models[-1].name)
    yield _Step("env drop dev --yes", "Dropped the environment")
    yield _Step("run --changed", f"Models: {count} ok", "all edited")

    database.drop(featured.SOURCE)
    yield _Step("run", "failed", "failing at the source", status=1)
    database.execute(create_source)
    yield _Step("run --retry", f"Models: {count} ok")
    yield _Step("history prune --older-than 1s", "Removed [1-9]")

    shutil.rmtree(folder / "assets/unit_tests")
    for model in models[count // 2 :]:
        (folder / sql_path("assets/models", model.name)).unlink()
        for test in model.tests:
            (folder / sql_path("assets/tests", test)).unlink()
    yield _Step("prune --yes", f"Dropped {models[-1].name}", "half deleted")
