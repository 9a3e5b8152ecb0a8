"""`teal-dagster ui`."""

import os
import re
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
from cluster import free_port
from server import Server
from workspace import read_until, ref, wait_until

LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { ... on PythonError { message errorChain { error { message } } } }
} } } }"""
JOBS = "{ repositoriesOrError { ... on RepositoryConnection { nodes { jobs { metadataEntries { label } } } } } }"


LAUNCH = """mutation { launchRun(executionParams: {
    selector: {repositoryLocationName: "shop", repositoryName: "__repository__", jobName: "shop"}
}) { __typename } }"""


def locations(server):
    with suppress(OSError):
        return [entry["name"] for entry in server.ask(LOCATIONS)["locationEntries"]]
    return []


def processes_with(text):
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid,stat,args"], text=True).splitlines()
    return [line for line in listing if text in line and "Z" not in line.split()[1]]


@pytest.mark.slow
def test_it_follows_edits_recovers_from_mistakes_and_ends_with_its_terminal(duck):
    duck.model("s.a", "select 1 as x")
    duck.cli("run")
    duck.write("profile.yaml", "name: [shop")
    port = free_port()
    with duck.process("ui", "--port", str(port)) as process:
        try:
            server = Server(port, process, os.environ, duck.root)
            assert "profile.yaml:" in read_until(process, "error: ")
            wait_until(lambda: locations(server) == [duck.root.name])
            duck.save()
            wait_until(lambda: locations(server) == ["shop"])
            assert wait_until(server.assets, 120) == {"s/a"}
            assert [run["status"] for run in server.runs()] == ["SUCCESS"]
            assert "teal/plan" in str(server.ask(JOBS))
            server.ask(LAUNCH)
            assert server.finished(2)["status"] == "SUCCESS"

            duck.model("s.b", f"select * from {ref('s.nope')}")
            wait_until(lambda: "s/b.sql:1: No model is named" in str(server.ask(LOCATIONS)))
            duck.model("s.b", f"select * from {ref('s.a')}")
            wait_until(lambda: server.assets() == {"s/a", "s/b"})
            assert len(processes_with(str(duck.root))) > 2
        finally:
            process.send_signal(signal.SIGHUP)
            output = process.stdout.read()
            process.wait(60)
    assert not re.search("DEBUG|SupersessionWarning", output), output
    assert (process.returncode, "error: assets/models/s/b.sql:1: " in output) == (0, True)
    wait_until(lambda: not processes_with(str(duck.root)), 10)


@pytest.mark.slow
def test_a_port_in_use(duck):
    duck.model("s.a", "select 1 as x")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        duck.process("ui", "--port", str(taken.getsockname()[1])) as process,
    ):
        (line,) = process.stdout
        assert (process.wait(), "Address already in use" in line) == (2, True)
