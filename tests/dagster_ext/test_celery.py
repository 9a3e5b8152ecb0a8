"""docs/production.md, followed to the letter: two Celery workers, with Dagster's history in PostgreSQL."""

import shlex
import subprocess
from contextlib import ExitStack, suppress
from datetime import date
from urllib.parse import quote

import pytest
import redis
import yaml
from cluster import connect, free_port
from code_blocks import BLOCK
from server import background, environment, program, serving
from workspace import REPOSITORY, ref, wait_until

BLOCKS = BLOCK.findall((REPOSITORY / "docs/production.md").read_text())
FILES = {title: text for _, title, text in BLOCKS if title}
WORKER, DAEMON, WEBSERVER, LAUNCH = (
    shlex.split(line) for language, _, text in BLOCKS if language == "sh" for line in text.splitlines()
)
# Two of these wait for each other, so they need both workers, and their consumer a result from the other worker.
MEET = """
    import os, pathlib, time

    pathlib.Path(profile.name + ".here").touch()
    deadline = time.monotonic() + 120
    while len(list(pathlib.Path().glob("*.here"))) < 2:
        assert time.monotonic() < deadline, "no other worker came"
        time.sleep(0.1)
    return ctx.input["s.orders"].assign(worker=os.environ["WORKER"])
"""


@pytest.fixture
def broker():
    port = free_port()

    def answers():
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", port) as client:
            return client.ping()

    with background(program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""):
        wait_until(answers)
        yield f"redis://127.0.0.1:{port}/0"


def test_a_transfer_and_python_assets_on_two_workers(broker, workspace_on, postgres, tmp_path, monkeypatch):
    project = workspace_on("postgres", "postgres")
    project.config = yaml.safe_load(FILES["config.yaml"])
    project.write("definitions.py", FILES["definitions.py"])
    project.model("s.orders", "select i as id from generate_series(1, 3) t(i)")
    for name in ("s.east", "s.west"):
        project.python(name, MEET, "s.orders")
    both = f"select * from {ref('s.east')} union all select * from {ref('s.west')}"
    sql = f"select worker, sum(id) as total from ({both}) as b join {ref('s.orders')} as o using (id) group by worker"
    project.model("s.report", sql, connection="other", columns=[{"name": "worker", "tests": ["unique"]}])
    project.test("root.complete", f"select * from {ref('s.report')} where total <> 6")
    # Launched with no window, so each worker has to arrive at the same one.
    project.profile["partitions"] = {"every": "month", "start": "2025-01-01"}
    project.model("s.months", "select date '2025-02-01' as month", "incremental", partition_by="month")
    project.model("s.copy", f"select * from {ref('s.months')}", "incremental", partition_by="month", connection="other")

    history = postgres.new_database()
    login = f"{history['user']}:{quote(history['password'], safe='')}"
    for name, value in {
        "DAGSTER_POSTGRES_URL": f"postgresql+psycopg2://{login}@127.0.0.1:{history['port']}/{history['database']}",
        "CELERY_BROKER_URL": broker,
        "CELERY_RESULT_BACKEND": broker,
        "TEAL_FRAMES": (tmp_path / "frames").as_uri(),
    }.items():
        monkeypatch.setenv(name, value)

    def home(machine):
        """Each has its own, so that nothing passes between them by way of it."""
        return project.write(f"../{machine}/dagster.yaml", FILES["dagster.yaml"]).parent.resolve()

    with ExitStack() as stack:
        for name in ("one", "two"):
            # On one host, workers need names.
            env = environment(home(name)) | {"WORKER": name}
            stack.enter_context(background(*WORKER, "--hostname", name, env=env, cwd=project.root))
        server = stack.enter_context(serving(*WEBSERVER, home=home("main"), cwd=project.root))
        stack.enter_context(background(*DAEMON, env=server.env, cwd=project.root))
        subprocess.run(LAUNCH, env=server.env, cwd=project.root, check=True)
        assert server.finished()["status"] == "SUCCESS"

    assert project.rows("s.report", "other") == [("one", 6), ("two", 6)]
    assert project.column("s.copy", "other") == [date(2025, 2, 1)]
    assert sorted(file.name.split(".")[1] for file in tmp_path.glob("frames/**/*.arrow")) == ["east", "west"]
    with connect(history["port"], history["database"]) as storage:
        built = storage.execute("select step_key from event_logs where dagster_event_type = 'ASSET_MATERIALIZATION'")
        assert {key.removeprefix("s__") for (key,) in built} == {"orders", "east", "west", "report", "months", "copy"}
        checks = storage.execute("select check_name, execution_status from asset_check_executions")
        assert dict(checks.fetchall()) == {"worker__unique": "SUCCEEDED", "root__complete": "SUCCEEDED"}
