"""`python watched_run.py <model> <when> <arguments>` runs teal-dagster, logs its writes and kills it in one.

A write lasts from the first statement that changes a model until its commit returns; for the Python asset, from opening
its result's file until renaming it. `when` is the seconds into that model's write, `commit` for just before it commits,
or `never`. The log is `writes.log` in the current folder.
"""

import os
import re
import signal
import sys
import threading
import time
from functools import wraps

from teal_dagster.__main__ import start
from teal_dagster.backends.duckdb.session import DuckDBSession
from teal_dagster.backends.postgres.session import PostgresSession

WRITE = re.compile(
    r'\s*(?:INSERT INTO|MERGE INTO|DELETE FROM|UPDATE|TRUNCATE|CREATE [\w ]*?(?:TABLE|VIEW))[\w ]* "?s"?\."?(\w+)', re.I
)
PYTHON = "s.python"
target, when, *sys.argv[1:] = sys.argv[1:]
log = os.open("writes.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
#: The model that each session is writing.
writing = {}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def begin(writer, model):
    if writer not in writing:
        writing[writer] = model
        os.write(log, f"begin {model} {time.monotonic()}\n".encode())
        if model == target and when not in ("commit", "never"):
            threading.Timer(float(when), kill).start()


def before_commit(writer):
    if writing.get(writer) == target and when == "commit":
        kill()


def end(writer):
    if model := writing.pop(writer, None):
        os.write(log, f"end {model} {time.monotonic()}\n".encode())


def watched(execute):
    @wraps(execute)
    def watching(session, statement):
        if found := WRITE.match(statement):
            begin(session, f"s.{found[1]}")
        if statement == "COMMIT":
            before_commit(session)
        rows = execute(session, statement)
        if statement == "COMMIT":
            end(session)
        return rows

    return watching


def watch_files(event, arguments):
    if event in ("open", "os.rename") and re.search(rf"{PYTHON}.*\.new$", str(arguments[0])):
        if event == "open":
            begin(PYTHON, PYTHON)
        else:
            before_commit(PYTHON)
            end(PYTHON)


for session_class in (DuckDBSession, PostgresSession):
    session_class.execute = watched(session_class.execute)
sys.addaudithook(watch_files)
start()
