"""A real Dagster web server and daemon on loopback."""

import json
import os
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import pytest
import yaml
from cluster import free_port
from workspace import BIN, wait_until

RUNS = """query($job: String) { runsOrError(filter: {pipelineName: $job}) { ... on Runs { results {
    id jobName status parentRunId endTime tags { key value } stepStats { stepKey status }
} } } }"""
_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "run_coordinator": {
        "module": "dagster",
        "class": "QueuedRunCoordinator",
        "config": {"dequeue_interval_seconds": 1},
    },
}


def program(name):
    return shutil.which(name) or pytest.skip(
        f"{name} is missing: install it, for example with `apt-get install {name}`"
    )


def new_home(folder):
    folder.mkdir()
    (folder / "dagster.yaml").write_text(yaml.safe_dump(_SETTINGS))
    return folder


def environment(home):
    return {
        **os.environ,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }


def steps(run):
    return {step["stepKey"]: step["status"] for step in run["stepStats"]}


def tags(run):
    return {tag["key"]: tag["value"] for tag in run["tags"]}


class Server:
    def __init__(self, port, process, env, cwd):
        self.url, self.process, self.env, self.cwd = f"http://127.0.0.1:{port}", process, env, cwd

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def until(self, condition):
        def look():
            assert self.process.poll() is None, "the server ended"
            # Asked without a pause, the server takes a core from what we are waiting for.
            return condition() or time.sleep(0.3)

        return wait_until(look, 180)

    def assets(self):
        with suppress(urllib.error.URLError, ConnectionError):
            return {"/".join(node["assetKey"]["path"]) for node in self.ask("{ assetNodes { assetKey { path } } }")}
        return set()

    def runs(self, job=None):
        """Newest first."""
        return self.ask(RUNS, job=job)["results"]

    def finished(self, count=1, job=None):
        """Wait for so many runs to exist and end, and return the newest."""

        def ended():
            runs = self.runs(job)
            return (
                len(runs) >= count and all(run["status"] in ("SUCCESS", "FAILURE", "CANCELED") for run in runs) and runs
            )

        return self.until(ended)[0]

    def log(self, run):
        """A run's events with their errors, to explain a failed assertion."""
        question = """query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events {
            ... on MessageEvent { message } ... on ErrorEvent { error { message stack causes { message } } }
        } } } }"""
        return yaml.safe_dump(self.ask(question, id=run["id"])["events"])

    def re_execute(self, run, strategy):
        mutation = """mutation($id: String!, $strategy: ReexecutionStrategy!) {
            launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: $strategy}) { __typename }
        }"""
        assert self.ask(mutation, id=run["id"], strategy=strategy) == {"__typename": "LaunchRunSuccess"}

    def dagster(self, *args):
        subprocess.run([BIN / "dagster", *args], env=self.env, cwd=self.cwd, check=True)


@contextmanager
def background(*command, **options):
    """Run a program, and end it with all that it has started."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(*command, home, cwd=None):
    port, env = free_port(), environment(home)
    with background(*command, "--host", "127.0.0.1", "--port", str(port), env=env, cwd=cwd) as process:
        server = Server(port, process, env, cwd)
        server.until(server.assets)
        yield server
