"""Wall times and CPU times."""

import resource
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.process import Command, execute
from benchmarks.report import progress

# Prepares, runs once, and returns the seconds of the part that counts.
Trial = Callable[[], float]


@dataclass(frozen=True)
class Contender:
    name: str
    folder: Path
    command: Command
    reset: Callable[[], None]  # untimed, before each run
    env: Mapping[str, str] = field(default_factory=dict)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cpu_timed(work: Callable[[], object]) -> float:
    """The CPU seconds of the processes that the work starts and waits for. A busy machine changes them little."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def take_turns(
    trials: Mapping[str, Trial], repeats: int, verify: Callable[[], None] = lambda: None
) -> dict[str, list[float]]:
    """Return each trial's seconds. They take turns, so that a busy spell of the machine slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in trials}
    for repeat in range(1, repeats + 1):
        for name, trial in trials.items():
            seconds[name].append(elapsed := trial())
            progress(f"{repeat}/{repeats} {name}: {elapsed:.2f} s")
        verify()
    return seconds


def race(contenders: Sequence[Contender], repeats: int, verify: Callable[[], None]) -> dict[str, list[float]]:
    """Time whole processes."""

    def trial(contender: Contender) -> float:
        contender.reset()
        return timed(lambda: execute(contender.command, contender.folder, contender.env))

    return take_turns({contender.name: partial(trial, contender) for contender in contenders}, repeats, verify)
