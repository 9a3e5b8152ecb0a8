"""Wall times of whole processes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.process import Command, execute
from benchmarks.report import progress


@dataclass(frozen=True)
class Contender:
    name: str
    folder: Path
    command: Command
    reset: Callable[[], None]  # untimed, before each run
    env: Mapping[str, str] = field(default_factory=dict)


def race(contenders: Sequence[Contender], repeats: int, verify: Callable[[], None]) -> dict[str, list[float]]:
    """Return each contender's seconds. They take turns, so that a busy spell of the machine slows all alike."""
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for repeat in range(1, repeats + 1):
        for contender in contenders:
            contender.reset()
            start = time.perf_counter()
            execute(contender.command, contender.folder, contender.env)
            elapsed = time.perf_counter() - start
            seconds[contender.name].append(elapsed)
            progress(f"{repeat}/{repeats} {contender.name}: {elapsed:.2f} s")
        verify()
    return seconds
