"""A real Dagster web server and daemon on loopback."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

from cluster import free_port
from workspace import BIN, wait_until

RUNS = """{ runsOrError { ... on Runs { results {
    id jobName status parentRunId tags { key value } stepStats { stepKey status }
} } } }"""


class Server:
    def __init__(self, port, process, env):
        self.url, self.process, self.env = f"http://127.0.0.1:{port}", process, env

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def assets(self):
        assert self.process.poll() is None, "the server ended"
        with suppress(urllib.error.URLError, ConnectionError):
            return {"/".join(node["assetKey"]["path"]) for node in self.ask("{ assetNodes { assetKey { path } } }")}
        return set()

    def runs(self):
        """Newest first."""
        return self.ask(RUNS)["results"]

    def finished(self, count=1):
        """Wait for so many runs to exist and end, and return the newest."""

        def ended():
            runs = self.runs()
            return (
                len(runs) >= count and all(run["status"] in ("SUCCESS", "FAILURE", "CANCELED") for run in runs) and runs
            )

        return wait_until(ended, 180)[0]

    def dagster(self, *args):
        subprocess.run([BIN / "dagster", *args], env=self.env, check=True)


@contextmanager
def serving(*command, home=None):
    port = free_port()
    env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | (
        {"DAGSTER_HOME": str(home)} if home else {}
    )
    arguments = [BIN / command[0], *command[1:], "--port", str(port)]
    with subprocess.Popen(arguments, env=env, start_new_session=True) as process:
        try:
            server = Server(port, process, env)
            wait_until(server.assets, 120)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
