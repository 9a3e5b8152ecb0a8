"""A session in the project's time zone, on each database."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from teal_dagster.backends.types import Family, SqlType
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.errors import TealError
from teal_dagster.loader.load import load_project
from teal_dagster.project.resolver import Relation

ZONE = "America/New_York"
# The two times at which New York's clocks showed 01:30.
REPEATED = [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)]
CURRENT_ZONE = {
    "duckdb": "select current_setting('TimeZone')",
    "postgres": "select current_setting('TimeZone')",
    "mysql": "select @@time_zone",
    "clickhouse": "select timezone()",
}


@pytest.fixture
def workspace(workspace_on, kind, request):
    if kind == "mysql":
        request.getfixturevalue("mysql").load_time_zone(ZONE)
    workspace = workspace_on(kind, "duckdb")
    workspace.model("s.a", "select 1 as x")
    return workspace


def copy(source, relation, target):
    with source.export(relation, source.columns(relation), target.backend.dialect) as frame:
        return target.load("copied", frame)


@pytest.mark.parametrize("kind", CURRENT_ZONE)
def test_the_zone_ends_with_its_session(workspace, kind):
    with Run(load_project(workspace.root), Task("")) as run:
        with run.session("default", print) as session:
            usual = session.value(CURRENT_ZONE[kind])
            session.use_time_zone(ZONE)
            assert session.value(CURRENT_ZONE[kind]) == ZONE != usual
            with run.session("default", print) as beside:
                assert beside.value(CURRENT_ZONE[kind]) == usual
        with run.session("default", print) as one, run.session("default", print) as other:
            assert [later.value(CURRENT_ZONE[kind]) for later in (one, other)] == [usual, usual]


@pytest.mark.parametrize("kind", ["mysql", "clickhouse"])
def test_a_repeated_hour_keeps_its_two_instants(workspace, kind):
    with workspace.session() as session, workspace.session("other") as duck:
        session.create_schema("s")
        table = Relation("s", "t")
        definition = {"mysql": "timestamp null, primary key (id))", "clickhouse": "DateTime('UTC')) order by id"}[kind]
        session.execute(f"create table s.t (id int, at {definition}")
        for number, moment in enumerate(REPEATED):
            session.execute(f"insert into s.t select {number}, '{moment:%F %T}'")
        session.use_time_zone(ZONE)
        copied = copy(session, table, duck)
        assert duck.rows('select epoch("at") from copied order by id') == [(one.timestamp(),) for one in REPEATED]
        back = session.sql(copy(duck, copied, session))
        assert session.preview(f"select at from {back} order by id", 2)[1] == [(f"{one:%F %T.%f}",) for one in REPEATED]
        assert session.value(CURRENT_ZONE[kind]) == ZONE
        for number, moment in enumerate(REPEATED):
            hour = [(moment + timedelta(minutes=shift)).astimezone(ZoneInfo(ZONE)) for shift in (-30, 30)]
            inside = session.within("at", SqlType(Family.TIMESTAMPTZ, 6), *hour)
            assert session.rows(f"select id from s.t where {inside}") == [(number,)]


@pytest.mark.parametrize("kind", ["clickhouse"])
def test_clickhouse_shows_every_reader_the_same_clock(workspace):
    with workspace.session() as session, workspace.session("other") as duck:
        session.use_time_zone(ZONE)
        copy(duck, duck.stage("select timestamp '2024-01-01 02:00:00' as wall, date '2024-01-01' as d")[0], session)
        session.create_schema("s")
        draft = session.draft_class(session, Relation("s", "t"))
        with draft.publishing():
            draft.replace_table("select *, toDateTime(1704074400) as native from copied", ())
        day = [datetime(2024, 1, number, tzinfo=ZoneInfo(ZONE)) for number in (1, 2)]
        inside = " and ".join(session.within(name, SqlType(Family.TIMESTAMP, 6), *day) for name in ("wall", "d"))
        assert session.has_rows(draft.target, inside)
        assert workspace.texts("select wall, native from s.t") == ["2024-01-01 02:00:00.000000|2024-01-01 02:00:00"]
        draft = session.draft_class(session, draft.target)
        with draft.publishing():
            draft.delete(inside)
        assert not session.has_rows(draft.target)


@pytest.mark.parametrize("kind", ["mysql"])
def test_mysql_names_its_missing_time_zone_tables(workspace):
    with workspace.session() as session:
        session.use_time_zone("UTC")
        with pytest.raises(TealError, match="Asia/Tokyo, since its time zone tables"):
            session.use_time_zone("Asia/Tokyo")
