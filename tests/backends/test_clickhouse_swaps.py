"""What a swap on ClickHouse must not lose, and what must not stop it."""

import ssl
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from workspace import wait_until

from teal_dagster.backends.clickhouse.draft import ClickHouseDraft
from teal_dagster.backends.clickhouse.session import ClickHouseSession
from teal_dagster.backends.clickhouse.snapshot import running_inserts
from teal_dagster.errors import TealError
from teal_dagster.project.resolver import Relation

TABLE = Relation("s", "a")


@pytest.fixture(params=[{}, {"strategy": "merge", "primary_key_fields": ["id"]}], ids=["append", "merge"])
def profile(request):
    return request.param


@pytest.fixture
def project(workspace_on):
    return built(workspace_on("clickhouse"), {})


def built(workspace, profile):
    workspace.model("s.a", "select {{ TaskID }} as id", "incremental", **profile)
    workspace.run("--task-name", "1")
    return workspace


def execute(workspace, *statements):
    with workspace.session() as session:
        for statement in statements:
            session.execute(statement)


def tables(workspace):
    return workspace.texts("select name from system.tables where database = 's'")


def before(monkeypatch, method, work):
    """Have something happen just ahead of one of the draft's steps."""
    original = getattr(ClickHouseDraft, method)

    def step(draft, *args):
        work(draft)
        return original(draft, *args)

    monkeypatch.setattr(ClickHouseDraft, method, step)


def insert_theirs(draft):
    draft.session.execute("insert into s.a values (99)")


@pytest.mark.parametrize("emptied", [False, True])
def test_an_increment_gives_way_to_another_writer(workspace_on, profile, emptied, monkeypatch):
    project = built(workspace_on("clickhouse"), profile)
    execute(project, *["truncate table s.a"] * emptied)
    with monkeypatch.context() as patch:
        before(patch, "proof", insert_theirs)
        assert "Someone else wrote to s.a during this build" in project.run("--task-name", "2", status=1)
    project.run("--task-name", "3")
    assert (project.texts("select * from s.a"), tables(project)) == (["1", "3", "99"][emptied:], ["a"])


@pytest.mark.slow
def test_merging_parts_is_no_write(project, monkeypatch):
    project.run("--task-name", "2")
    before(monkeypatch, "proof", lambda draft: draft.session.execute("optimize table s.a final"))
    project.run("--task-name", "3")
    assert project.texts("select * from s.a") == ["1", "2", "3"]


@pytest.mark.slow
def test_an_insert_that_outlasts_the_swap_is_kept(project, monkeypatch):
    slow = "insert into s.a select 99 + sleepEachRow(2) from numbers(1)"
    other = threading.Thread(target=execute, args=(project, slow))

    def start(draft):
        other.start()
        wait_until(lambda: running_inserts(draft.session, TABLE))

    before(monkeypatch, "swap", start)
    output = project.run("--task-name", "2", status=1)
    other.join()
    kept, _ = tables(project)
    assert f"their rows are in the table that it replaced, s.{kept}" in output
    assert (project.texts("select * from s.a"), project.texts(f"select * from s.{kept}")) == (["1", "2"], ["1", "99"])


@pytest.mark.slow
def test_late_rows_outlive_a_build_that_dies_after_its_swap(project, monkeypatch):
    def die():
        raise TealError("died")

    with monkeypatch.context() as patch:
        before(patch, "swap", lambda draft: (insert_theirs(draft), draft.afterwards(die)))
        assert "died" in project.run("--task-name", "2", status=1)
    assert "their rows are in" in project.run("--task-name", "3", status=1)
    project.run("--task-name", "3")
    kept, _ = tables(project)
    assert project.texts("select * from s.a") == ["1", "2", "3"]
    assert project.texts(f"select * from s.{kept}") == ["1", "99"]


@pytest.mark.slow
def test_a_materialized_view_on_the_table_is_named(project):
    execute(project, "create materialized view s.theirs engine = Log as select * from s.a")
    assert "The materialized view s.theirs would get none" in project.run("--task-name", "2", status=1)
    execute(project, "drop view s.theirs", "create view s.plain as select * from s.a")
    project.run("--task-name", "3")
    assert project.texts("select * from s.plain") == ["1", "3"]


@pytest.mark.slow
def test_a_materialized_view_that_fills_the_table_goes_on(project):
    feeding = "create materialized view s.theirs to s.a as select * from s.feed"
    execute(project, "create table s.feed (id UInt8) engine = Null", feeding)
    project.run("--task-name", "2")
    execute(project, "insert into s.feed values (99)")
    assert project.texts("select * from s.a") == ["1", "2", "99"]


@pytest.mark.slow
def test_a_clone_that_is_not_whole_is_not_swapped_in(project, monkeypatch):
    run = ClickHouseSession.execute
    with monkeypatch.context() as patch:
        patch.setattr(ClickHouseSession, "execute", lambda self, sql: 0 if "ATTACH PART" in sql else run(self, sql))
        assert "has 0 of its 1 rows" in project.run("--task-name", "2", status=1)
    assert (project.texts("select * from s.a"), tables(project)) == (["1"], ["a"])


def test_a_limit_on_dropping_tables_stops_no_build(workspace_on, profile):
    workspace = workspace_on("clickhouse")
    workspace.connections["default"]["config"]["init_sql"] = ["set max_table_size_to_drop = 1"]
    project = built(workspace, profile)
    for task in "23":
        project.run("--task-name", task)
    assert (project.texts("select * from s.a"), tables(project)) == (["1", "2", "3"], ["a"])
    with pytest.raises(TealError, match="was not dropped"):
        execute(project, "drop table s.a")


@pytest.mark.slow
def test_a_table_that_cannot_be_dropped_at_all_is_left_by_name(project, monkeypatch):
    run = ClickHouseSession.execute
    monkeypatch.setattr(
        ClickHouseSession, "execute", lambda self, sql: run(self, sql.replace("to_drop = 0", "to_drop = 1"))
    )
    project.connections["default"]["config"]["init_sql"] = ["set max_table_size_to_drop = 1"]
    project.save()
    output = project.run("--task-name", "2") + project.run("--task-name", "3")
    assert project.texts("select * from s.a") == ["1", "2", "3"]
    assert [f"Cannot drop s.{name}" in output for name in tables(project)] == [True, True, False]


@pytest.mark.parametrize("password", ["pass-4711", ""])
def test_a_client_certificate_does_not_drop_the_password(workspace_on, password):
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.headers["Authorization"], self.headers["X-ClickHouse-SSL-Certificate-Auth"]))
            self.send_error(403)

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    workspace = workspace_on("clickhouse")
    workspace.write("root.pem", authority.cert_pem.bytes())
    workspace.write("client.pem", authority.issue_cert("teal").private_key_and_cert_chain_pem.bytes())
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        login = {"user": "teal", "password": password, "db_root_cert": "root.pem", "db_cert": "client.pem"}
        workspace.connections["default"]["config"] = {"host": "127.0.0.1", "port": server.server_port, **login}
        workspace.model("s.a", "select 1 as x")
        workspace.run(status=1)
        server.shutdown()
    assert set(seen) == {(f"Basic {b64encode(b'teal:pass-4711').decode()}", None) if password else (None, "on")}
