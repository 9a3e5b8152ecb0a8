"""Runs that a real `dagster dev` launches, timed from their creation to their end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import BenchmarkError
from benchmarks.contenders import write_our_project
from benchmarks.database import support_module
from benchmarks.generator import Model, write_files
from benchmarks.process import environment
from benchmarks.sites import Site
from benchmarks.timing import Trial

_SENSOR = "sensors: [{name: inbox, files: 'inbox/*', interval: 5}]\n"
# By default a run waits up to 5 seconds in the queue, which would drown the rest.
_QUEUE = "run_coordinator: {module: dagster, class: QueuedRunCoordinator, config: {dequeue_interval_seconds: 1}}\n"
_LAUNCH = """mutation { launchRun(executionParams: {
    selector: {repositoryLocationName: "definitions.py", repositoryName: "__repository__", jobName: "bench"}
}) { __typename } }"""
_RUNS = "{ runsOrError { ... on Runs { results { id status } } } }"
_ENDED = """query($id: ID!) { runOrError(runId: $id) { ... on Run {
    creationTime endTime stats { ... on RunStatsSnapshot { materializations } }
} } }"""
_PATIENCE, _PAUSE = 1800, 1


@contextmanager
def dev_launches(site: Site, models: list[Model], threads: int) -> Iterator[dict[str, Trial]]:
    support = support_module("server")
    write_our_project(site, models, threads, _SENSOR)
    site.reset()
    with (site.home / "dagster.yaml").open("a") as settings:
        settings.write(_QUEUE)
    port, env, log = support.free_port(), environment(site.env), site.home / "dev.log"
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "-f",
        "definitions.py",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (
        log.open("w") as output,
        support.background(*command, env=env, cwd=site.folder, stdout=output, stderr=output) as process,
    ):
        launcher = _Launcher(support.Server(port, process, env, site.folder), site, len(models), log)
        launcher.wait_for(launcher.server.assets)
        yield {"the UI": launcher.from_the_ui, "a sensor": launcher.from_a_sensor}


class _Launcher:
    def __init__(self, server: Any, site: Site, models: int, log: Path) -> None:
        self.server, self.site, self.models, self.log = server, site, models, log

    def from_the_ui(self) -> float:
        def launch() -> None:
            if (answer := self.server.ask(_LAUNCH)["__typename"]) != "LaunchRunSuccess":
                raise self._failure(f"the launch was answered with {answer}")

        return self._first_build(launch)

    def from_a_sensor(self) -> float:
        return self._first_build(lambda: write_files(self.site.folder, [(f"inbox/{time.time_ns()}", "new")]))

    def wait_for(self, look: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + _PATIENCE
        while not (found := look()):
            if self.server.process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("it ended or took too long")
            time.sleep(_PAUSE)
        return found

    def _first_build(self, launch: Callable[[], None]) -> float:
        self.site.clear_warehouse()
        earlier = self._ended()
        launch()
        run, *_ = self.wait_for(lambda: [run for run in self._ended() if run not in earlier])
        facts = self.server.ask(_ENDED, id=run["id"])
        if run["status"] != "SUCCESS" or facts["stats"]["materializations"] != self.models:
            raise self._failure(f"a run ended as {run['status']}, with {facts['stats']}")
        return float(facts["endTime"] - facts["creationTime"])

    def _ended(self) -> list[dict[str, str]]:
        return [run for run in self.server.ask(_RUNS)["results"] if run["status"] in ("SUCCESS", "FAILURE", "CANCELED")]

    def _failure(self, problem: str) -> BenchmarkError:
        return BenchmarkError(f"dagster dev: {problem}:\n{self.log.read_text()[-4000:]}")
