"""Variables, the project's macros, and tests that take arguments."""

import pytest
from workspace import ref

from teal_dagster import load_project
from teal_dagster.errors import ProjectError

MACROS = """\
{# For money. #}
{% macro cents(column) -%}
  {{ scaled(column, Var("scale")) }}
{%- endmacro %}

{% macro scaled(column, by) %}{{ column }} * {{ by }}{% endmacro %}
{% macro staged(name) %}{{ Ref("s." ~ name) }}{% endmacro %}
{% macro first() %}
{% macro inner() %}{{ Ref("s.a") }}{% endmacro %}{{ inner() }}{% endmacro %}
{% macro broken(n) %}
{{ 1 / n }}{% endmacro %}
"""


def mistakes(workspace):
    with pytest.raises(ProjectError) as caught:
        load_project(workspace.root)
    return str(caught.value)


def test_variables_keep_their_types_and_a_launchers_are_distrusted(duck):
    duck.profile["vars"] = {"who": "a b", "n": 2, "on": True, "kinds": ["x"], "rate": 0.5, "zip": "01"}
    duck.model(
        "s.a",
        "select 1 as {{ Var('who')|cut:' ' }}, {{ Var('n') + 1 }}, {{ Var('rate') }}, '{{ Var('zip') }}'"
        "{% if Var('on') %}, 'on'{% endif %}, '{{ Var('kinds')|join(\"','\") }}'",
    )

    def sql(*pairs, status=0):
        return duck.cli("compile", "s.a", *(f"--var={pair}" for pair in pairs), status=status).strip()

    assert sql() == "select 1 as ab, 3, 0.5, '01', 'on', 'x'"
    given = sql("n=10", "on=False", "kinds=[p, q'r]", "rate=0.10", "zip=7=")
    assert given == "select 1 as ab, 11, 0.10, '7=', 'p','q''r'"
    for pair, message in {
        "who=a,b": "must be a plain word",
        "rate=1 + 1": "must be a plain word",
        "on=no": "true or false",
        "kinds=p,q": "must be a list",
        "kind=p": "Did you mean 'kinds'?",
        "n": "name=value",
    }.items():
        assert message in sql(pair, status=2)

    duck.model("s.b", "select {{ Var('rte') }}\nfrom {{ Ref(Var('who')) }}\n, {{ Source('s.' ~ Var('who')) }}")
    found = mistakes(duck)
    assert "b.sql:1: No variable is named 'rte'. Did you mean 'rate'?" in found
    assert "b.sql:2: The argument of Ref must be known" in found
    assert "b.sql:3: The argument of Source must be known" in found


def test_variables_reach_python_changed_and_dagsters_launchers(duck):
    duck.profile["vars"] = {"n": 1}
    duck.model("s.a", "select {{ Var('n') }} as n")
    duck.model("s.b", "select 1 as n")
    duck.python_model("s.p", "return pd.DataFrame({'n': [ctx.vars['n'] + 1]})", inputs=["s.b"], raw_upstreams=["s.b"])
    duck.run("--changed")
    assert set(duck.statuses("--changed", "--var", "n=1").values()) == {"unchanged"}
    assert duck.statuses("--changed", "--var", "n=5") == {"s.a": "ok", "s.b": "unchanged", "s.p": "ok"}
    assert duck.column("s.a") + duck.column("s.p") == [5, 6]
    assert duck.materialize(run_config={"resources": {"teal": {"config": {"vars": {"n": 7}}}}}).success
    assert duck.column("s.a") + duck.column("s.p") == [7, 8]
    assert duck.statuses("--env", "dev", "--var", "n=9") == {"s.a": "ok"}


def test_macros_need_no_import_and_count_only_for_their_users(duck):
    duck.profile["vars"] = {"scale": 100}
    duck.write("assets/macros/money/all.sql", MACROS)
    duck.write("part.sql", "{{ cents('x') }}")
    duck.model("s.a", "{% macro cents(c) %}7{% endmacro %}select {{ cents('x') }} as x")
    duck.model("s.b", "select {% include 'part.sql' %} from {{ staged('a') }}")
    duck.model("s.c", "select * from {{ first()|trim }}")
    duck.model("s.d", "select {{ broken(0) }}")
    compiled = [duck.cli("compile", name).strip() for name in ("s.a", "s.b", "s.c")]
    assert compiled == ["select 7 as x", "select x * 100 from s.a", "select * from s.a"]
    assert "all.sql:11: This divides by zero" in duck.cli("compile", "s.d", status=2)

    before = load_project(duck.root).models
    assert [list(model.upstreams) for model in before.values() if model.upstreams] == [["s.a"], ["s.a"]]
    duck.write("assets/macros/money/all.sql", "\n" + MACROS.replace(" * ", " / "))
    after = load_project(duck.root).models
    assert [name for name in after if after[name].code_version != before[name].code_version] == ["s.b"]

    duck.write("assets/macros/more.sql", "{% macro first() %}{% endmacro %}")
    duck.write("assets/macros/unfinished.sql", "{% macro later() %}\n{{ 1 + }}{% endmacro %}")
    duck.model("s.d", "{{ config(a=1) }}{{ ref('a') }}{{ source('a', 'b') }}{{ var('a') }}{{ is_incremental() }}")
    duck.model("s.e", "{{ later() }}{{ cnts(1) }}")
    duck.model("s.f", "{% set source = 1 %}{{ source }}")
    found = mistakes(duck)
    for text in ("all.sql:9 and assets/macros/more.sql:1", "unfinished.sql:2: Template syntax", "mean 'cents'"):
        assert text in found
    for spelling in ('define "profile.yaml"', 'Ref("', 'Source("', 'Var("', "IsIncremental()"):
        assert spelling in found
    assert "f.sql" not in found


def test_a_test_is_listed_with_arguments_under_stable_names(duck):
    duck.test("root.at_least", "select * from {{ this }} where {{ Args.column }} < {{ Args.low }}")
    duck.test("root.unused", "select {{ Args.x }}")
    listings = [{"name": "root.at_least", "args": {"column": "x", "low": low}} for low in (1, -1, 5)]
    duck.model("s.a", "select 1 as x", tests=listings)
    statuses = duck.statuses(status=3)
    assert sorted(statuses.values()) == ["failed", "ok", "ok", "ok"]
    assert statuses["root.at_least.column_x.low_5"] == "failed"
    assert len(duck.statuses("--select", "root.at_least", command="test", status=3)) == 3
    duck.model("s.a", "select 1 as x", tests=listings[:0:-1])
    assert {check.name for check in load_project(duck.root).checks} < statuses.keys()


def test_where_picks_the_rows_of_a_column_test(anywhere):
    rules = [{"not_null": True}, {"unique": True}, {"accepted_values": [1]}, {"references": "s.p.x"}]
    tests = [
        {**rule, "where": where, "severity": "warn"}
        for rule in rules
        for where in ("k = 1 -- only", "k % 2 = 0 or 1 = 0")
    ]
    anywhere.model("s.p", "select 1 as x")
    rows = " union all ".join(f"select {k} as k, nullif({x}, 0) as x" for k, x in ((1, 1), (2, 0), (2, 3), (2, 3)))
    anywhere.model("s.a", rows, columns=[{"name": "x", "tests": tests}])
    statuses = {name: status for name, status in anywhere.statuses().items() if name.startswith("s.a.")}
    assert len(statuses) == 8
    assert statuses == {name: "warned" if name.endswith("_2") else "ok" for name in statuses}


def test_a_where_that_reads_the_clock_is_never_unchanged(duck):
    tests = [{"not_null": True, "severity": "warn", "where": "now() > '2000-01-01'"}]
    duck.model("s.a", "select 1 as x", columns=[{"name": "x", "tests": tests}])
    duck.run("--changed")
    assert duck.statuses("--changed") == {"s.a": "unchanged", "s.a.x.not_null": "ok"}
    duck.cli("check")
    duck.model("s.a", "select 1 as x", columns=[{"name": "x", "tests": [{"unique": True, "where": "nope > 1"}]}])
    assert "a.sql:1: 'where' cannot run" in duck.cli("check", status=2)


def test_defaults_and_subfolders(duck):
    duck.write(
        "profile.yaml",
        """
models:
  stages:
    - name: s
      subfolders: true
      defaults: {materialization: view, tags: [all], is_data_framed: true}
      models: [{name: p}, {name: q}, {name: b, description: Listed.}]
    - name: t
      defaults: {materialization: incremental, strategy: merge, primary_key_fields: [x]}
""",
    )
    duck.write("assets/models/s/deep/er/a.sql", "select 1 as x")
    duck.write("assets/models/s/b.sql", '{{ define "profile.yaml" }}is_data_framed: false{{ end }}select 1 as x')
    duck.write("assets/seeds/s/deep/c.csv", "x\n1\n")
    for name, value in (("p", 1), ("q", 2)):
        duck.write(f"assets/models/s/{name}/helper.py", f"X = {value}")
        code = "import pyarrow\nfrom .helper import X\ndef execute(ctx, profile): return pyarrow.table({'x': [X]})"
        duck.write(f"assets/models/s/{name}/{name}.py", code)
    duck.write("assets/models/t/d.sql", "select 1 as x")
    duck.write("assets/models/t/e.sql", '{{ define "profile.yaml" }}materialization: table{{ end }}select 1 as x')
    duck.write("assets/models/t/deep/f.sql", "select 1 as x")
    assert "'subfolders: true'" in duck.run()
    assert [name for name, kind in sorted(duck.tables("s").items()) if kind == "VIEW"] == ["a", "b"]
    assert duck.column("s.c") + duck.column("s.p") + duck.column("s.q") == [1, 1, 2]
    models = load_project(duck.root).models
    assert [models[name].write_mode for name in ("t.d", "t.e")] == ["Merge", "Overwrite"]
    assert [models[name].profile.is_data_framed for name in ("s.a", "s.b")] == [True, False]
    assert models["s.c"].profile.tags == ("all",)
    duck.write("assets/models/s/a.sql", "select 1")
    duck.write("assets/models/s/p.py", "")
    assert mistakes(duck).count("has the same name as") == 2


def test_a_disabled_model_is_left_out_with_its_tests(duck):
    duck.model("s.a", "select 1 as x")
    duck.model("s.off", f"select {{{{ unfinished }}}} from {ref('s.gone')}", enabled=False, tests=["root.own"])
    duck.seed("s.seed", "x\n1\n", enabled=False)
    duck.test("root.own", "select * from {{ this }}")
    duck.test("root.about", f"select * from {ref('s.off')}")
    project = load_project(duck.root)
    assert (list(project.models), project.checks) == (["s.a"], ())
    duck.test("root.both", f"select * from {ref('s.off')}, {ref('s.a')}")
    duck.model("s.b", f"select * from {ref('s.off')}", columns=[{"name": "x", "tests": [{"references": "s.seed.x"}]}])
    found = mistakes(duck)
    assert found.count("'s.off' is disabled, at assets/models/s/off.sql:1") == 2
    assert "'s.seed' is disabled" in found
