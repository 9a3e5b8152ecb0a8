"""`test --unit`. What differs between databases is in the backend suite."""

import json

from click.testing import CliRunner
from workspace import ref

from teal_dagster.cli import main

TESTS = """
- name: history
  model: s.history
  now: 2024-02-01
  given: {s.file: [{id: 1, v: b}], this: [{id: 1, v: a, valid_from: 2024-01-01}]}
  expect: [{v: a, valid_from: 2024-01-01, valid_to: 2024-02-01}, {v: b, valid_from: 2024-02-01}]
- name: window
  model: s.days
  partition: 2024-01-02
  given: {raw.days: [{d: 2024-01-02, n: 2}, {d: 2024-01-03}], this: [{d: 2024-01-01, n: 1}, {d: 2024-01-02, n: 1}]}
  expect: [{d: 2024-01-01, n: 1}, {d: 2024-01-02, n: 2}]
- name: feed
  model: s.feed
  given: {raw.feed: [{id: 1, n: 2, gone: true}, {id: 2, n: 1, gone: false}], this: [{id: 1, n: 1}]}
  expect: [{id: 2}]
- name: settings
  model: s.file
  vars: {factor: 3}
  env: {SHOP: x}
  given: {in.csv: [{id: 2, tags: [a, b]}]}
  expect: [{id: 6, v: x, tags: [a, b], more: null}]
- {name: no_file, model: s.file, expect: []}
- {name: rounded, model: s.history, given: {s.file: [{id: 1.5}]}, expect: []}
- {name: typo, model: s.history, given: {s.file: [{idd: 1}]}, expect: []}
- {name: peeks, model: s.history, given: {s.file: select * from s.file}, expect: []}
"""


def test_strategies_settings_and_mistakes(duck):
    duck.profile |= {"partitions": {"every": "day", "start": "2024-01-01"}, "vars": {"factor": 1}}
    duck.write("in.csv", "id,tags,more\n1,a,1\n")
    select = """select id * {{ Var("factor") }} as id, '{{ ENV("SHOP") }}' as v, tags, more + 1 as more"""
    duck.model("s.file", f"{select} from read_csv('in.csv')")
    keyed = {"materialization": "incremental", "primary_key_fields": ["id"]}
    duck.model("s.history", f"select id, v from {ref('s.file')}", strategy="scd2", **keyed)
    duck.model("s.feed", "select * from raw.feed", strategy="merge", latest_by="n", delete_when="gone", **keyed)
    duck.model("s.days", "select raw.days.d, n from raw.days", "incremental", partition_by="d")
    duck.write("assets/unit_tests/all.yaml", TESTS)
    *results, _ = map(json.loads, duck.cli("test", "--unit", "--log-output", "json", status=2).splitlines())
    assert [one["status"] for one in results] == ["ok"] * 4 + ["failed"] * 4, results
    for one, text in zip(results[4:], ("reads in.csv", "hold 1.5", "Did you mean 'id'", "reads s.file"), strict=True):
        assert text in one["error"]
    assert not (duck.root / "store").exists()

    duck.write("assets/unit_tests/all.yaml", "- {name: a, model: s.file}")
    assert "all.yaml:1: The key 'expect' is missing" in duck.cli("check", status=2)


def test_the_example_and_the_starter_pass(example, tmp_path):
    starter = str(tmp_path / "starter")
    assert CliRunner().invoke(main, ["init", "--project-path", starter]).exit_code == 0
    for folder in (starter, str(example)):
        assert "1 ok, 0 failed" in CliRunner().invoke(main, ["test", "--unit", "--project-path", folder]).output
