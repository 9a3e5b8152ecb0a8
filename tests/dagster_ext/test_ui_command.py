"""`teal-dagster ui`."""

import os
import signal
import socket
import subprocess

import pytest
from cluster import free_port
from server import Server
from workspace import ref, wait_until

LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { ... on PythonError { message errorChain { error { message } } } }
} } } }"""
JOBS = "{ repositoriesOrError { ... on RepositoryConnection { nodes { jobs { metadataEntries { label } } } } } }"


def processes_with(text):
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid,stat,args"], text=True).splitlines()
    return [line for line in listing if text in line and "Z" not in line.split()[1]]


@pytest.mark.slow
def test_it_follows_edits_recovers_from_mistakes_and_ends_all_its_processes(duck):
    duck.model("s.a", "select 1 as x")
    duck.cli("run")
    port = free_port()
    with duck.process("ui", "--port", str(port)) as process:
        try:
            server = Server(port, process, os.environ, duck.root)
            assert wait_until(server.assets, 120) == {"s/a"}
            assert [run["status"] for run in server.runs()] == ["SUCCESS"]
            assert "teal/plan" in str(server.ask(JOBS))

            duck.model("s.b", f"select * from {ref('s.nope')}")
            wait_until(lambda: "s/b.sql:1: No model is named" in str(server.ask(LOCATIONS)))
            duck.model("s.b", f"select * from {ref('s.a')}")
            wait_until(lambda: server.assets() == {"s/a", "s/b"})
            assert len(processes_with(str(duck.root))) > 2
        finally:
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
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
