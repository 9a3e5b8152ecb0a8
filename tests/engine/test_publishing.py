"""Hooks, grants and comments, where they differ between databases."""

import uuid

import pytest
from cluster import connect

from teal_dagster.errors import ProjectError
from teal_dagster.loader.load import load_project
from teal_dagster.testing.bench import Bench, ref


@pytest.fixture
def bench_on(workspace_on, tmp_path):
    return lambda *kinds: Bench(tmp_path / "bench", workspace_on(*kinds).connections)


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_only_our_own_grants_are_revoked(bench_on, kind, request):
    project, server = bench_on(kind), request.getfixturevalue(kind)
    ours, theirs = (f"{name} {uuid.uuid4().hex[:8]}" for name in ("O'urs", "theirs"))

    def run(*roles, args=("--changed",), status=0):
        project.model("s.a", "select 1 as x", "incremental", grants={"select": list(roles)})
        return project.run(*args, status=status)

    def readers(schema="s", table="a"):
        with project.session() as session:
            grants = session.grants_class(session, session.backend.relation(schema, table))
            return [role for role in (ours, theirs) if grants.is_granted(role)]

    run()
    assert "Cannot grant select to 'nobody'" in run("nobody", args=(), status=1)
    if kind == "postgres":
        with connect(server.port, "postgres", "postgres") as admin:
            admin.execute(f'create role "{ours}"; create role "{theirs}"')
    else:
        server.sql(f"create role `{ours}`", f"create user `{theirs}` account lock")
        assert "Cannot grant select to" in run(ours, status=1)
        server.sql("grant grant option on *.* to teal@'127.0.0.1'")
        request.addfinalizer(lambda: server.sql("revoke grant option on *.* from teal@'127.0.0.1'"))
    with project.session() as session:
        session.execute(f"grant select on s.a to {session.quote(theirs)}")
    run(ours, theirs)
    assert (readers(), project.texts("select x from s.a")) == ([ours, theirs], ["1"])
    if kind == "postgres":
        with project.session() as session:
            assert session.value(f"select has_schema_privilege({session.literal(ours)}, 's', 'usage')")
    run(ours, theirs, args=("--env", "dev", "--select", "s.a"))
    assert (readers("s__dev"), project.texts("select count(*) from s__dev.a")) == ([], ["2"])
    run(ours, theirs, args=("--full-refresh", "--select", "s.a"))
    assert readers() == [ours, theirs]
    run()
    assert readers() == [theirs]
    run(ours)
    (project.root / "assets/models/s/a.sql").unlink()
    project.model("s.b", "select 1 as x", "incremental", grants={"select": ours}, renamed_from="s.a")
    project.run("--changed")
    assert (ours in readers(), ours in readers(table="b")) == (False, True)
    (project.root / "assets/models/s/b.sql").unlink()
    project.model("s.d", "select 1 as x")
    project.cli("prune", "s.b", "--yes")
    assert ours not in readers(table="b")


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "mysql", "clickhouse"])
def test_comments_follow_a_change_of_rows_and_columns(bench_on, kind):
    project = bench_on(kind)
    merging = {"strategy": "merge", "primary_key_fields": "id", **({"order_by": "id"} if kind == "clickhouse" else {})}
    for text, sql in (("One", "select 1 as id, 'a' as v"), ("Two", "select 'b' as v, 1 as id, 2 as w")):
        described = {"description": text, "columns": [{"name": name, "description": text} for name in ("id", "v")]}
        project.model("s.a", sql, "incremental", **described, **merging)
        project.model("s.b", sql, **described)
        project.run()
    with project.session() as session:
        for table in "ab":
            comments = session.comments_class(session, session.backend.relation("s", table)).read()
            assert comments == {"": "Two", "id": "Two", "v": "Two", "w": ""}
        if kind == "clickhouse":
            assert session.fact(session.backend.relation("s", "a"), "comment").startswith("Two\nteal layout: ")
    assert (project.texts("select * from s.a"), project.texts("select * from s.b")) == (["1|b|2"], ["b|1|2"])


def test_hooks_on_every_kind_and_in_an_environment(bench_on, monkeypatch):
    project = bench_on("duckdb")
    add = "update {{ this() }} set x = x + {{ ENV('N', '1') }}"
    project.seed("s.seed", "x\n1\n", after=add)
    project.model("s.script", "create or replace table {{ this() }} as select 1 as x", "custom", after=add)
    project.model("s.a", "select getvariable('x') as x", before="set variable x = 1", after=add, in_env=True)
    project.run()
    monkeypatch.setenv("N", "5")
    assert "s.seed is left out" in project.run("--env", "dev")
    everything = "select x from s.seed union all select x from s.script union all select x from s.a"
    assert (project.texts(everything), project.texts("select x from s__dev.a")) == (["2"] * 3, ["6"])
    project.model("s.a", "select 0 as x", after="rollback")
    assert "ends the model's transaction" in project.run("--changed", status=1)
    assert project.texts(everything) == ["2", "6", "6"]


def test_mistakes_in_hooks_and_grants_name_their_line(bench_on):
    project = bench_on("duckdb", "duckdb")
    project.model("s.far", "select 1 as x", connection="other")

    def write(*lines):
        profile = "\n".join(lines)
        project.write(
            "assets/models/s/a.sql", f'{{{{ define "profile.yaml" }}}}\n{profile}\n{{{{ end }}}}select 1 as x'
        )

    def mistakes(*lines):
        write(*lines)
        with pytest.raises(ProjectError) as raised:
            load_project(project.root)
        return str(raised.value)

    assert "a.sql:4: No model is named 's.fur'" in mistakes("after: |", "  select 1;", f"  from {ref('s.fur')}")
    assert "a.sql:2: 's.a' refers to itself" in mistakes(f"after: from {ref('s.a')}")
    found = mistakes(f"after: from {ref('s.far')}", "grants: {select: [analyst]}")
    assert "a.sql:2: A hook can refer only to its own database" in found
    assert "a.sql:3: 'grants' is for PostgreSQL and MySQL" in found
    write("after:", "  - select 1", "  - select error('no')")
    assert "a.sql:4" in project.run("--select", "s.a", status=1)
