"""A server that restarts, a full disk, overlapping runs and input that makes no sense."""

import random
import re
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from cluster import Cluster
from workspace import ENDLESS, Workspace, ref, wait_until

from teal_dagster.errors import TealError
from teal_dagster.loader.load import load_project
from teal_dagster.project.selection import select

pytestmark = pytest.mark.slow

LIMITED = """
import resource, sys
from teal_dagster.__main__ import start
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
start()
"""


@pytest.mark.usefixtures("postgres")  # For its skip.
def test_postgres_restarts_in_mid_run(tmp_path):
    with Cluster() as cluster:
        ws = Workspace(tmp_path / "project", {"default": {"type": "postgres", "config": cluster.new_database()}})
        ws.model("s.a", "select cast(1 as bigint) as x", "incremental")
        ws.model("s.b", f"select * from {ref('s.a')}")
        ws.run()
        ws.model("s.a", ENDLESS, "incremental")
        busy = "select 1 from pg_stat_activity where state = 'active' and query like '%9' || '00000%'"
        with ws.process("run") as process:
            wait_until(lambda: ws.sql(busy))
            cluster.stop()
            cluster.start()
            output = process.communicate(timeout=60)[0]
        assert process.returncode == 1
        assert (
            "connection to PostgreSQL was lost" in output and "Failed: s.a." in output and "Traceback" not in output
        ), output
        assert ws.column("s.a") == ws.column("s.b") == [1]
        ws.model("s.a", "select 2 as x", "incremental")
        ws.run()
        assert ws.column("s.b") == [1, 2]
        assert ws.tables("s").keys() == {"a", "b"}


def run_on_a_full_disk(ws, size, *args):
    command = [sys.executable, "-c", LIMITED, str(size), "run", *args, "--project-path", ws.root]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    assert done.returncode in (1, 2) and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def test_a_full_disk_under_the_database(duck):
    sql = "select md5(i::text) as x from range({{ Input.rows }}) t(i)"
    duck.model("s.a", sql)
    duck.model("s.b", sql, "incremental")
    duck.run("--input-data", '{"rows": 1}')
    output = run_on_a_full_disk(duck, 2 << 20, "--ephemeral", "--input-data", '{"rows": 300000}')
    assert "File too large" in output and "2 failed" in output, output
    assert len(duck.rows("s.a")) == len(duck.rows("s.b")) == 1
    duck.run("--input-data", '{"rows": 2}')
    assert (len(duck.rows("s.a")), len(duck.rows("s.b"))) == (2, 3)
    assert duck.tables("s").keys() == {"a", "b"}


@pytest.mark.parametrize(("when", "size"), [("first run", 20_000), ("launch", 40_000), ("mid-run", 1_000_000)])
def test_a_full_disk_under_the_history(pg, when, size):
    pg.python("s.a", 'ctx.log.debug("x" * ctx.input["start"].get("noise", 0))\nimport time\ntime.sleep(0.3)')
    pg.model("s.b", "select 1 as x", "incremental", raw_upstreams=["s.a"])
    pg.cli("run", "--input-data", "{}", *["--ephemeral"] * (when == "first run"))
    output = run_on_a_full_disk(pg, size, "--input-data", '{"noise": 2000000}')
    assert "Cannot keep the run's history" in output and "disk" in output, output
    before = pg.column("s.b")
    assert before in ([1], [1, 1])
    pg.cli("run", "--input-data", "{}")
    assert pg.column("s.b") == [*before, 1]


@pytest.mark.parametrize("types", ["duckdb+duckdb", "postgres+postgres"])
def test_four_runs_that_use_two_databases_in_opposite_orders(workspace_on, types):
    ws = workspace_on(*types.split("+"))
    batch = "select '{{ TaskID }}' as task, cast(i as int) as id from generate_series(1, 5000) t(i)"
    routes = {"there": ("default", "other"), "back": ("other", "default")}
    for stage, (source, target) in routes.items():
        ws.model(f"{stage}.sent", batch, "incremental", is_data_framed=True, connection=source)
        sql = f"select * from {ref(f'{stage}.sent')}"
        ws.model(f"{stage}.got", sql, "incremental", persist_inputs=True, connection=target)
    with ExitStack() as stack:
        runs = [
            stack.enter_context(ws.process("run", "--select", f"{stage}.*", "--task-name", f"{stage}{number}"))
            for number in range(2)
            for stage in routes
        ]
        outputs = [run.communicate(timeout=120)[0] for run in runs]
        assert [run.returncode for run in runs] == [0] * 4, outputs
    for stage, (source, target) in routes.items():
        expected = [(f"{stage}{number}", row) for number in range(2) for row in range(1, 5001)]
        assert ws.rows(f"{stage}.sent", source) == ws.rows(f"{stage}.got", target) == expected


@pytest.mark.parametrize("seed", range(3))
def test_selections_against_a_plain_model(duck, seed):
    chance, ancestors, groups = random.Random(seed), {}, {}
    for number in range(12):
        name, tag = f"{chance.choice('st')}.m{number}", chance.choice("xy")
        parents = chance.sample(sorted(ancestors), min(number, chance.randrange(3)))
        duck.model(name, f"select 1 {' '.join(map(ref, parents))}", tags=[tag])
        ancestors[name] = {name}.union(*(ancestors[parent] for parent in parents))
        for group in (name, name[2:], "*", f"{name[0]}.*", f"tag:{tag}"):
            groups.setdefault(group, set()).add(name)
    meanings = {}
    for group, names in groups.items():
        up = set().union(*(ancestors[name] for name in names))
        down = {name for name in ancestors if ancestors[name] & names}
        meanings |= {group: names, f"+{group}": up, f"{group}+": down, f"+{group}+": up | down}
    project, terms = load_project(duck.root), sorted(meanings)
    noise = [*"+*.,: \t\n\0\\[(é1", "", "++", "tag:", "S.*"]

    for _ in range(500):
        text = chance.choice([",", " ", " , "]).join(chance.choices(terms, k=chance.randrange(4)))
        for _ in range(chance.randrange(3)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(noise) + text[at + chance.randrange(2) :]
        written = text.replace(",", " ").split()
        if written and all(term in meanings for term in written):
            assert select(project, [text]) == set().union(*map(meanings.get, written)), text
        elif any(re.search(r"\*|^\d+\+|\+\d+$", term) for term in written if term not in meanings):
            # The noise made a pattern or a depth, which may match or be refused, but never crash.
            with suppress(TealError):
                assert select(project, [text]) <= ancestors.keys()
        else:
            with pytest.raises(TealError, match="matches no model"):
                select(project, [text])


CONFIG = """
cores: 2
connections:
  - name: default
    type: duckdb
    config:
      path: db.duckdb
      extensions: [json]
      extraParams:
        - name: threads
          value: 2
  - name: other
    type: postgres
    config:
      host: 127.0.0.1
      port: 5432
      database: shop
      user: teal
      init_sql: [select 1]
"""
PROFILE = """
name: shop
connection: default
partitions:
  every: day
  start: 2024-01-01
  timezone: Europe/Berlin
schedules:
  - name: nightly
    cron: 0 3 * * *
    select: s.*
sensors:
  - name: fresh
    query: select 1
models:
  stages:
    - name: s
      models:
        - &first
          name: a
          materialization: incremental
          partition_by: x
          retries: 1
          tags: [daily]
          owners: ["team:data"]
          asset_deps: [ingest/orders]
          indexes:
            - name: by_x
              fields: [x]
          tests:
            - name: root.t
              blocking: true
          columns:
            - name: x
              tests:
                - not_null
                - references: s.a.x
        - <<: *first
          name: b
        - name: c
          materialization: raw
          raw_upstreams: [s.a]
"""
ODD_VALUES = [
    *["", "~", "[]", "{}", "[[]]", "[~]", "[{}]", "{a: b}", "[a, a]", "''", "' '", "-1", "1e99", "9" * 30, "9" * 5000],
    *["true", "*first", "&first x", "!!binary x", "|", "? x", ".", "..", "/", "a/", "s.", "é²", "x" * 300, "~data/x"],
    *['"\\0"', '"\\ud800"', '"a\\nb"', "0001-01-01", "9999-12-31", "2024-02-30", "0 0 31 2 *", "\x07", "{<<: x}"],
]


def mangled(text, chance):
    lines = text.splitlines()
    for _ in range(chance.randint(1, 2)):
        at, odd = chance.randrange(len(lines)), chance.choice(ODD_VALUES)
        line = lines[at]
        changed = re.sub(r"(: |:$|- (?!.*:)).*", lambda found, odd=odd: f"{found[1].strip()} {odd}", line, count=1)
        cut = chance.randint(0, len(line))
        slips = [[], [line, line], [line[2:]], [f"  {line}"], [line[:cut]], [line[:cut] + odd + line[cut:]]]
        lines[at : at + 1] = [changed] if chance.random() < 0.6 else chance.choice(slips)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("file", "text"), [("config.yaml", CONFIG), ("profile.yaml", PROFILE)], ids=["config", "profile"]
)
def test_mangled_yaml_loads_or_names_its_file(duck, file, text):
    duck.model("s.a", "select 1 as x")
    duck.model("s.b", "select 1 as x")
    duck.test("root.t", f"select * from {ref('s.a')}")
    duck.write("config.yaml", CONFIG)
    duck.write("profile.yaml", PROFILE)
    assert list(load_project(duck.root).models)
    # Each odd value as the one key that is read as a path, which chance would seldom try.
    paths = [text.replace("db.duckdb", odd) for odd in ODD_VALUES if "db.duckdb" in text]
    for content in [*paths, *(mangled(text, random.Random(seed)) for seed in range(500))]:
        duck.write(file, content)
        try:
            load_project(duck.root)
        except TealError as error:
            assert re.match(r"\S+\.(yaml|sql)\b", str(error)), content
