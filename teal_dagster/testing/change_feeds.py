"""The shared suite's tests of `latest_by`, `delete_when` and `strategy: replace`.

TEAL_TEST_FEEDS=100 tries that many random feeds on each database.
"""

from __future__ import annotations

import logging
import os
import random
from typing import Any

import pytest

from teal_dagster.engine.materialize.base import BuildRequest
from teal_dagster.engine.materialize.build import build
from teal_dagster.engine.run import Run
from teal_dagster.engine.task import Task
from teal_dagster.errors import TealError
from teal_dagster.loader.load import load_project
from teal_dagster.testing.bench import Bench, ref

FEED: dict[str, Any] = {"strategy": "merge", "primary_key_fields": ["id"], "latest_by": "seq", "delete_when": "v = 'D'"}


def changes(*rows: str) -> str:
    """From `1 'a' 5`, a query for the columns id, v and seq."""
    return " union all ".join(f"select {key} as id, {v} as v, {seq} as seq" for key, v, seq in map(str.split, rows))


def apply(project: Bench, profile: dict[str, Any], *rows: str, refresh: bool = False) -> list[str]:
    """Build s.a from these rows, without Dagster, and return what it then holds."""
    project.model("s.a", changes(*rows), "incremental", **profile)
    loaded = load_project(project.root)
    with Run(loaded, Task("", full_refresh=frozenset(["s.a"] * refresh))) as run:
        blocking = [check for check in loaded.checks_on["s.a"] if check.blocking]
        build(run, BuildRequest(loaded.models["s.a"], blocking_checks=blocking), logging.getLogger())
        with run.session("default", lambda _: None) as session:
            return sorted(f"{key}|{v}" for key, v in session.preview("select id, v from s.a", 1000)[1])


class ChangeFeedTests:
    @pytest.mark.parametrize("seed", range(int(os.environ.get("TEAL_TEST_FEEDS", "1"))))
    def test_a_shuffled_and_repeated_feed_equals_a_dictionary(self, project: Bench, seed: int) -> None:
        chance = random.Random(seed)
        stream = [(chance.randrange(12), chance.choice("abcDD"), seq) for seq in range(60)]
        stream += chance.choices(stream, k=40)
        chance.shuffle(stream)
        newest: dict[int, tuple[int, str]] = {}
        while stream:
            size = chance.randint(1, 30)
            batch, stream = stream[:size], stream[size:]
            batch += chance.choices(batch, k=2)
            for key, value, seq in batch:
                newest[key] = max(newest.get(key, (-1, "")), (seq, value))
            found = apply(project, FEED, *(f"{key} '{value}' {seq}" for key, value, seq in batch))
            assert found == sorted(f"{key}|{value}" for key, (_, value) in newest.items() if value != "D")

    def test_a_delete_is_remembered_until_the_table_starts_over(self, project: Bench) -> None:
        project.test("s.good", f"select * from {ref('s.a')} where v = 'bad'", blocking=True)
        assert apply(project, FEED, "'x' 'a' 5", "'x' 'D' 5") == []
        assert apply(project, FEED, "'x' 'late' 5", "'y' 'b' 1") == ["y|b"]
        # Neither failure may leave its own tombstones, or take the earlier ones.
        for refresh in (True, False):
            with pytest.raises(TealError, match=r"s\.good"):
                apply(project, FEED, "'y' 'D' 9", "'z' 'bad' 1", refresh=refresh)
        assert apply(project, FEED, "'x' 'late' 4", "'longer' 'D' 5000000000") == ["y|b"]
        assert apply(project, FEED, "'y' 'c' 2", "'longer' 'late' 7") == ["y|c"]
        assert apply(project, FEED, "'x' 'new' 1", "'y' 'D' 9", refresh=True) == ["x|new"]
        assert apply(project, FEED, "'y' 'late' 1", "'longer' 'new' 1") == ["longer|new", "x|new"]
        project.cli("truncate", "s.a", "--yes")
        assert apply(project, FEED, "'y' 'new' 1") == ["y|new"]
        with project.session() as session:
            assert not [name for name in session.relations() if name.startswith("_teal.deleted")]

    def test_a_feed_never_guesses(self, project: Bench) -> None:
        assert apply(project, FEED, "1 'a' 1", "1 'b' 1", "1 'c' 2", "2 'D' 1") == ["1|c"]
        for profile, rows, error in [
            (FEED, ["1 'a' 3", "1 'A' 3"], r"(?s)share the greatest 'seq'.*id = 1 \(2 rows"),
            (FEED, ["1 'a' 3", "1 null 3"], "share the greatest"),
            (FEED, ["1 'a' 3", "3 'a' null"], "'seq', which is NULL in 1 "),
            (FEED, ["1 'a' 3", "null 'a' 3"], "'id', which is NULL in 1 "),
            (FEED | {"delete_when": "nope = 1"}, ["1 'a' 3"], r"(?s)a\.sql:1: 'delete_when'.*nope"),
            (FEED | {"delete_when": "v"}, ["1 'a' 3"], "true or false"),
            (FEED | {"latest_by": "v"}, ["1 'a' 3"], "Earlier deletes"),
            (FEED | {"latest_by": ""}, ["1 'a' 3", "1 'D' 4"], "repeated"),
        ]:
            with pytest.raises(TealError, match=error):
                apply(project, profile, *rows)
        assert apply(project, FEED, "1 'd' 0", "3 null 1") == ["1|c", "3|None"]
        assert apply(project, FEED | {"latest_by": ""}, "1 'D' 0", "2 'b' 0") == ["2|b", "3|None"]

    def test_replace_swaps_whole_groups(self, project: Bench) -> None:
        profile = {"strategy": "replace", "replace_by": ["id", "seq"]}
        one, two = (f"'{'k' * 300}{end}'" for end in "12")
        apply(project, profile, f"{one} 'a' 1", f"{one} 'b' 1", f"{one} 'c' 2", f"{two} 'd' 1")
        with pytest.raises(TealError, match="'seq', which is NULL"):
            apply(project, profile, f"{two} 'x' 1", f"{two} 'x' null")
        found = apply(project, profile, f"{one} 'z' 1", f"{one} 'z' 1", "'3' 'e' 1")
        assert [row.lstrip("k") for row in found] == ["3|e", "1|c", "1|z", "1|z", "2|d"]
