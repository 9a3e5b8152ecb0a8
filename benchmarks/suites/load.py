"""Time loading the definitions of a generated project, and compiling one model, beside dagster-dbt and `dbt parse`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import BenchmarkError, options, snapshot
from benchmarks.contenders import parsed_dbt_project
from benchmarks.dbt_venv import PEER, ensure_dbt_venv
from benchmarks.generator import Model, build_dag, teal, write_files
from benchmarks.process import execute, reported, with_peak
from benchmarks.project import OURS, our_command
from benchmarks.report import against, machine, table, times_table
from benchmarks.timing import Trial, take_turns, timed

_LOAD_TARGET, _COMPILE_TARGET, _SCALE_TARGET = 2, 4, 6
_LOAD, _COMPILE, _PARSE, _PEER_LOAD = f"{OURS}: load", f"{OURS}: compile", "dbt parse, warm", "dagster-dbt: load"
# No query runs, so the rows do not matter.
_ROWS = 1


@dataclass
class _Location:
    folder: Path
    models: int
    python: str | Path = sys.executable
    env: Mapping[str, str] = field(default_factory=dict)
    peaks_mb: list[float] = field(default_factory=list)

    def load(self) -> float:
        output = execute(with_peak([self.python, "-P", snapshot.__file__]), self.folder, self.env)
        *_, found, usage = reported(output)
        if found["assets"] != self.models:
            raise BenchmarkError(f"{self.folder.name} loaded {found['assets']} assets, not {self.models}")
        self.peaks_mb.append(usage["peak_bytes"] / 1e6)
        return float(usage["seconds"])


def add_arguments(parser: ArgumentParser) -> None:
    options.add_graph_options(parser, models=1000)
    options.add_repeats_option(parser)
    options.add_dbt_venv_option(parser)
    parser.add_argument("--scale", type=options.at_least(3), help="also compare our load at this larger size")


def main(args: Namespace) -> None:
    if args.scale and args.scale <= args.models:
        raise BenchmarkError("--scale must be more than --models")
    scripts = ensure_dbt_venv(args.dbt_venv)
    models = build_dag(args.models, _ROWS, args.seed)
    with TemporaryDirectory(prefix="teal-bench-") as temporary:
        work = Path(temporary)
        ours = _ours(work / "teal", models)
        peer = _Location(
            work / "dbt", args.models, scripts / "python", parsed_dbt_project(work / "dbt", models, scripts)
        )
        compile_one = partial(execute, our_command("compile", models[-1].name), ours.folder)
        parse = partial(execute, [scripts / "dbt", "parse"], peer.folder, peer.env)
        trials: dict[str, Trial] = {
            _LOAD: ours.load,
            _COMPILE: partial(timed, compile_one),
            _PARSE: partial(timed, parse),
            _PEER_LOAD: peer.load,
        }
        if args.scale:
            large = _ours(work / "teal_large", build_dag(args.scale, _ROWS, args.seed))
            trials[large_load := f"{_LOAD} of {args.scale} models"] = large.load
        seconds = take_turns(trials, args.repeats)

    took = {name: median(times) for name, times in seconds.items()}
    figures = [
        _at_least(
            "(dbt parse + dagster-dbt's load) / our load", (took[_PARSE] + took[_PEER_LOAD]) / took[_LOAD], _LOAD_TARGET
        ),
        _at_least("dbt parse / our compile", took[_PARSE] / took[_COMPILE], _COMPILE_TARGET),
    ]
    if args.scale:
        small_mb, large_mb = median(ours.peaks_mb), median(large.peaks_mb)
        sizes = f"{args.scale} over {args.models} models"
        figures += [
            _at_most(f"Our load's time, {sizes}", took[large_load] / took[_LOAD], _SCALE_TARGET),
            _at_most(f"Its peak memory, {large_mb:,.0f} over {small_mb:,.0f} MB", large_mb / small_mb, _SCALE_TARGET),
        ]
    print(
        f"Whole processes on {args.models} models (--seed {args.seed} --repeats {args.repeats}). A load imports the "
        "definitions, resolves them and builds the snapshot that `dagster dev` asks for. `compile` prints one model.",
        times_table(seconds, baseline=_LOAD),
        table(["Figure", "Ratio of medians"], figures),
        f"{machine()} Peer: {', '.join(PEER)}.",
        sep="\n\n",
    )


def _ours(folder: Path, models: list[Model]) -> _Location:
    write_files(folder, teal.files(models))
    return _Location(folder, len(models))


def _at_least(name: str, ratio: float, target: int) -> list[str]:
    return [name, against(ratio, f"at least {target}", ratio >= target)]


def _at_most(name: str, ratio: float, target: int) -> list[str]:
    return [name, against(ratio, f"at most {target}", ratio <= target)]
