"""Time building a generated project: teal-dagster, dagster-dbt and DuckDB alone."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import options
from benchmarks.contenders import LAUNCHERS, dagster_dbt, ours, plain_duckdb
from benchmarks.dbt_venv import PEER, ensure_dbt_venv
from benchmarks.generator import SHAPES, Model, build_shape
from benchmarks.postgres import Postgres, throwaway_postgres
from benchmarks.report import machine, table
from benchmarks.sites import HISTORIES, WAREHOUSES, Site
from benchmarks.timing import Contender, race
from benchmarks.verify import require_same_rows

_LARGE_ROWS = 100_000
_FIRST, _REBUILD, _START_UP = "first build", "rebuild", "start-up"


@dataclass(frozen=True)
class _Entry:
    site: Site
    contender: Contender
    peer: str | None = None  # for ours, the name of dagster-dbt on the same kind of history


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_timing_options(parser)
    options.add_dbt_options(parser)
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0], help="the form of the graph")
    parser.add_argument("--launcher", nargs="+", choices=LAUNCHERS, default=["run"], help=options.legend(LAUNCHERS))
    parser.add_argument(
        "--history",
        nargs="+",
        choices=HISTORIES,
        default=["own"],
        help=f"{options.legend(HISTORIES)}. The peer has the same, or stock SQLite beside ours",
    )
    parser.add_argument("--warehouse", choices=WAREHOUSES, default="duckdb", help="where the models are stored")
    parser.add_argument("--rebuild", action="store_true", help="also time a second build, right after each first one")


def main(args: Namespace) -> None:
    scripts = ensure_dbt_venv(args.dbt_venv)
    models = build_shape(args.shape, args.models, args.rows, args.seed)
    builds = [_FIRST, _REBUILD] if args.rebuild else [_FIRST]
    with (
        TemporaryDirectory(prefix="teal-bench-") as temporary,
        throwaway_postgres() if "postgres" in (args.warehouse, *args.history) else nullcontext() as server,
    ):
        work = Path(temporary)
        entries = [*_ours(work, server, models, args), *_peers(work, server, models, args, scripts)]
        entries += _alone(work, models, args)
        turns = [_turn(entry.contender, build) for entry in entries for build in builds]
        if large := args.rows >= _LARGE_ROWS and args.warehouse == "duckdb":
            least, folder = build_shape("chain", 1, 1, args.seed), work / "start_up"
            idle = [*_ours(folder, server, least, args), *_alone(folder, least, args)]
            turns += [_turn(entry.contender, _START_UP) for entry in idle]
        databases = {entry.contender.name: entry.site.database for entry in entries}
        seconds = race(turns, args.repeats, lambda: require_same_rows(databases, [model.name for model in models]))
        software = machine(server.version()) if server else machine()
    print(
        f"{args.models} models on {WAREHOUSES[args.warehouse]} (--shape {args.shape} --rows {args.rows} "
        f"--seed {args.seed} --threads {args.threads} --repeats {args.repeats}). All tools gave the same rows."
    )
    for build in builds:
        print(f"\n{_table(entries, build, seconds)}")
        if large:
            print("", *_net_of_start_up(entries, build, seconds), sep="\n")
    print(f"\n{software} Peer: {', '.join(PEER)}.")


def _entry(site: Site, contender: Contender, peer: str | None = None) -> _Entry:
    return _Entry(site, replace(contender, name=f"{contender.name}, {HISTORIES[site.history]}"), peer)


def _peer_history(history: str) -> str:
    return "sqlite" if history == "own" else history


def _ours(work: Path, server: Postgres | None, models: list[Model], args: Namespace) -> Iterator[_Entry]:
    for history, launcher in dict.fromkeys(product(args.history, args.launcher)):
        site = Site(work / f"{launcher}_{history}_{len(models)}", history, args.warehouse, server)
        peer = f"dagster-dbt, {HISTORIES[_peer_history(history)]}"
        yield _entry(site, ours(site, models, args.threads, launcher), peer)


def _peers(
    work: Path, server: Postgres | None, models: list[Model], args: Namespace, scripts: Path
) -> Iterator[_Entry]:
    for history in dict.fromkeys(map(_peer_history, args.history)):
        for metadata in (False, True) if args.dbt_metadata else (False,):
            site = Site(work / f"dbt_{history}{'_metadata' * metadata}", history, args.warehouse, server)
            yield _entry(site, dagster_dbt(site, models, args.threads, scripts, metadata=metadata))


def _alone(work: Path, models: list[Model], args: Namespace) -> list[_Entry]:
    site = Site(work / "sql")
    return [_Entry(site, plain_duckdb(site, models))] if args.warehouse == "duckdb" else []


def _turn(contender: Contender, build: str) -> Contender:
    reset = (lambda: None) if build == _REBUILD else contender.reset
    return replace(contender, name=f"{contender.name}: {build}", reset=reset)


def _table(entries: list[_Entry], build: str, seconds: Mapping[str, list[float]]) -> str:
    rows = []
    for entry in entries:
        times = seconds[f"{entry.contender.name}: {build}"]
        lead = f"{median(seconds[f'{entry.peer}: {build}']) / median(times):.2f}" if entry.peer else ""
        rows.append([entry.contender.name, *(f"{pick(times):.2f}" for pick in (median, min, max)), lead])
    return table([build.capitalize(), "Median (s)", "Fastest (s)", "Slowest (s)", "Times as fast as dagster-dbt"], rows)


def _net_of_start_up(entries: list[_Entry], build: str, seconds: Mapping[str, list[float]]) -> Iterator[str]:
    def net(entry: _Entry) -> float:
        whole, start_up = (median(seconds[f"{entry.contender.name}: {one}"]) for one in (build, _START_UP))
        return whole - start_up

    alone = net(entries[-1])
    yield "Start-up is each tool's time for one model of one row."
    for entry in entries:
        if entry.peer and min(net(entry), alone) <= 0:
            yield f"- {entry.contender.name}: the build was too short to tell from start-up."
        elif entry.peer:
            yield (
                f"- {entry.contender.name}: within {net(entry) / alone:.2f} times DuckDB alone, net of start-up "
                f"({net(entry):.2f} s against {alone:.2f} s)."
            )
