"""What a project that is half ported from dbt is told."""

import pytest

from teal_dagster import TealError, load_project


def test_what_is_left_of_dbt_gets_a_remedy(duck):
    duck.model("s.a", "select {{ dbt_utils.star('x') }}, {{ target.name }}", materialized="view", unique_key="id")
    duck.model("s.b", "select 1 as id", columns=[{"name": "id", "data_tests": ["unique"]}])
    with pytest.raises(TealError) as raised:
        load_project(duck.root)
    for remedy in (
        "There are no packages",
        "Write Env",
        "Write 'materialization'",
        "'strategy: merge'",
        "Write 'tests'",
    ):
        assert remedy in str(raised.value)


def test_a_seed_that_is_also_a_source(duck):
    duck.write("profile.yaml", "sources: [{name: raw.shops}]\nmodels: {stages: [{name: raw}]}")
    duck.write("assets/seeds/raw/shops.csv", "id\n1\n")
    with pytest.raises(TealError, match=r'remove the source and write Ref\("raw.shops"\)'):
        load_project(duck.root)


def test_a_properties_file_is_not_passed_over_in_silence(duck):
    duck.model("s.a", "select 1")
    duck.write("assets/models/s/schema.yml", "version: 2\nmodels:\n  - name: a\n")
    duck.write("assets/models/s/data.yml", "rates: [1]\n")
    (warning,) = load_project(duck.root).warnings
    assert str(warning).startswith("assets/models/s/schema.yml: This file is ignored, with its tests.")
