"""Templates: both spellings, what parsing finds, errors and their lines."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teal_dagster.errors import Place, Problem, ProjectError, TealError
from teal_dagster.templates import Template, Templates, Values

VALUES = Values("duckdb", "dds.orders", str, lambda: False, lambda: "a, b", "nightly", "t-1", "i-1")
FILES = {
    "parts/cols.sql": "id,\n{{ extra }}",
    "parts/outer.sql": '{% include "inner.sql" %}',
    "parts/inner.sql": '{{ Ref("s.inner") }}',
    "parts/counter.sql": "{{ forloop.Counter }}",
    "parts/loop.sql": '{% include "parts/loop.sql" %}',
    "macros.sql": "{% set who = TaskID %}{% macro half(n) export %}\n{{ 10 / n }}{% endmacro %}"
    "{% macro src(name) %}{{ Ref('s.' ~ name) }}{% endmacro %}",
}


def read(file: str) -> str:
    if file not in FILES:
        raise ProjectError([Problem(Place(file), "There is no such file.")])
    return FILES[file]


def parse(text: str) -> Template:
    return Templates(Path(__file__).parent, read).parse("m.sql", text)


def render(text: str, **values: Any) -> str:
    return parse(text).render(replace(VALUES, **values)).sql


def refusal(text: str, **values: Any) -> str:
    with pytest.raises(ProjectError) as caught:
        render(text, **values)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        ("", ""),
        ("a || b <> c && '{1}' {#x#}\n", "a || b <> c && '{1}' \n"),
        ("{{ this }} {{ this()|cut:'.' }} {{ ModelFields }}", "dds.orders ddsorders a, b"),
        ("{{ TaskID() }} {{ InstanceName|upper }} {{ TaskUUID }} {{ InstanceUUID() }}", "nightly NIGHTLY t-1 i-1"),
        ('{{Ref ( \'a.b\' )}} {{- Ref "c.d" }} {{ ENV "UNSET_" "e" }}', "a.bc.d e"),
        ("{{{ if IsIncremental }}}1{{{ else if TaskID }}}2{{{ else }}}3{{{ end }}}", "2"),
        ("{% set end = 4 %}{{ end }}{{ if true }}5{{ end }}", "45"),
        ("{{ !false && (0 || 1 <> 2) }} {{ '!a && b|c:d }}' }}", "True !a && b|c:d }}"),
        ("{{ true and 0 or 5 }} {{ (false and 1) or 5 }}", "5 5"),
        ("{{ -9 / 2 }} {{ -9 % 2 }} {{ '6' * '7' }} {{ '6' - 1 }} {{ 6 + '1' }} {{ 2 ** 5 }}", "-4 -1 42 5 61 32"),
        ("{{ 1 / 4.0 }} {{ 0.0000001 }} {{ '1.5'|float * 2 }}", "0.250000 1e-07 3.000000"),
        ("{{ '10' > '9' }} {{ 'b' > 'a10' }} {{ 1 < 2 <= 2 }} {{ true == 1 }}", "True True True False"),
        ("{{ 2 in '123' }} {{ 'a' not in ['ab'] }}", "True True"),
        ("{{ ''|default:'x' }}{{ ''|default('y') }}{{ gone|default('z') }}{{ gone if gone is defined }}", "xz"),
        ("{{ 'abcd'|slice:'1:-1' }} {{ 'abcd'['x'|length:] }} {{ 'ab'|first }}{{ ''|last }}", "bc bcd a"),
        ("{{ 1|add:-3 }} {{ '1'|add:3 }} {{ '-2.7'|integer }} {{ 9|divisibleby:0 }}", "-2 13 -2 False"),
        ("{{ 2.26|floatformat }} {{ 2|floatformat:1 }} {{ 2|floatformat:-1 }}", "2.3 2.0 2"),
        ("{{ '%02d'|format(3) }} {{ '{}_x'.format('a') }} {{ '%s!' % 'b' }}", "03 a_x b!"),
        ("{{ ['a', 'b']|map('upper')|join(d='-') }} {{ ('a', 1) }} {{ {'a': {'b': 1}}['a'].b }}", "A-B ('a', 1) 1"),
        ("{% for n in [2, 10, 1] reversed sorted %}{{ n }}:{{ forloop.Revcounter0 }} {% endfor %}", "10:2 2:1 1:0 "),
        (
            "{% for a in 'x' %}{% for b in 12|make_list %}{{ forloop.Parentloop.Last }}{% endfor %}{% endfor %}",
            "TrueTrue",
        ),
        ("{% for a in [] %}1{% empty %}2{% endfor %}{% for a in 'ab' if a > 'a' %}{{ a }}{% endfor %}", "2b"),
        ("{% set s = '' %}{% for c in 'abc' %}{{ s }}{{ c }}{% set s = ',' %}{% endfor %}[{{ s }}]", "a,b,c[]"),
        ("{% for c in 'ab' %}{% if !loop.first %}{{ p }}{% endif %}{% set p = c %}{% endfor %}", "a"),
        ("{% for c in [[1], 2] recursive %}{{ loop(c) if c is iterable else c }}{% endfor %}", "12"),
        ("{% set n = namespace(v=0) %}{% for i in range(4) %}{% set n.v = n.v + i %}{% endfor %}{{ n.v }}", "6"),
        ("{% set xs = [] %}{% do xs.append(1) %}{% with y = xs[0] %}{{ y }}{% endwith %}", "1"),
        ("{% macro a(x) %}{% if x %}1{% endif %}{{ b() }}{% endmacro %}{% macro b() %}2{% endmacro %}{{ a() }}", "2"),
        ("{% macro w() %}({{ caller(1) }}){% endmacro %}{% call(n) w() %}{{ n }}{% endcall %}", "(1)"),
        ("{% filter upper %}a{{ 'b' }}{% endfilter %}{% set x|trim %} c {% endset %}{{ x }}", "ABc"),
        ("a {%- comment %}{{ {% endcomment -%} b{% raw -%} {{ {%- endraw %}{% templatetag openblock %}", "ab{{{%"),
        ("{% include 'parts/cols.sql' with extra='x' %} {% include 'parts/outer.sql' %}", "id,\nx s.inner"),
        ("{% include 'no.sql' if_exists %}{% for c in 'ab' %}{% include './parts/counter.sql' %}{% endfor %}", "12"),
        ("{% import 'macros.sql' half as h %}{% import 'macros.sql' as m %}{{ h(2) }}{{ m.half(5) }}", "\n5\n2"),
    ],
)
def test_renders(text: str, sql: str) -> None:
    assert render(text) == sql


def test_the_manual_s_examples(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("WHO", "O'Neil")
    page = (Path(__file__).parents[2] / "docs/templates.md").read_text(encoding="utf-8")
    rows = page.split("| Template | SQL |\n|---|---|\n")[1].split("\n\n")[0].splitlines()
    assert len(rows) > 10
    data = {"days": -3, "note": "a b"}
    for row in rows:
        text, sql = (cell.strip(" `").replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:3])
        if sql == "error":
            assert refusal(text, input=data).startswith("m.sql:1: ")
        else:
            assert render(text, input=data) == sql


def test_the_traps_for_those_who_come_from_dbt() -> None:
    page = (Path(__file__).parents[2] / "docs/from-dbt.md").read_text(encoding="utf-8")
    rows = page.split("| Template | Jinja | Here | Write |\n|---|---|---|---|\n")[1].split("\n\n")[0].splitlines()
    assert len(rows) > 5
    for row in rows:
        text, theirs, ours, remedy = (cell.strip(" `").replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:5])
        assert jinja2.Template(text).render() == theirs
        assert refusal(text) if ours == "error" else render(text) == ours
        assert render(remedy) == theirs


def test_jinjas_slice() -> None:
    assert render("{% for part in [1, 2, 3]|slice(2) %}{{ part|join('+') }};{% endfor %}") == "1+2;3;"


def test_parsing_finds_the_profile_and_what_is_used() -> None:
    template = parse(
        '\n{{- define "profile.yaml" }}\n  a: "{{ b }}"\n{{- end }}\n{# {{ Ref("s.no") }} #}{{ Ref("s.a") }}\n'
        '{% if IsIncremental %}{{ Ref("s.b")|upper }}{{ Ref("s.a") }}{% endif %}\n'
        '{% include "parts/inner.sql" %}{{ ENV("A", "1") }}{{ ENV("B", this) }}'
    )
    assert (template.profile, template.profile_line) == ('\n  a: "{{ b }}"\n', 2)
    assert list(template.refs.items()) == [
        ("s.a", Place("m.sql", 5)),
        ("s.b", Place("m.sql", 6)),
        ("s.inner", Place("parts/inner.sql", 1)),
    ]
    assert template.env_reads == {"A": "1", "B": ""}
    assert {name: place.line for name, place in template.names.items()} == {
        "Ref": 5,
        "IsIncremental": 6,
        "ENV": 7,
        "this": 7,
    }
    assert template.included == {"parts/inner.sql": FILES["parts/inner.sql"]}
    assert template.problems == ()


@pytest.mark.parametrize(
    ("text", "refs"),
    [
        ("{% set m = 's.a' %}{% if IsIncremental %}{% set m = 's.b' %}{% endif %}{{ Ref(m) }}", ["s.b", "s.a"]),
        ("{% for t in 'a,b'|split:',' %}{{ Ref('s.' + t) }}{% endfor %}{% for t in 'c' %}{% endfor %}", ["s.a", "s.b"]),
        ("{% for s, t in {'x': 'a', 'y': 'b'}.items() %}{{ Ref(s ~ '.' ~ t) }}{% endfor %}", ["x.a", "y.b"]),
        ("{% for i in range(2) %}{{ Ref('s.t' ~ i) }}{% endfor %}", ["s.t0", "s.t1"]),
        ("{% from 'macros.sql' import src %}{{ src('a') }}{{ src(name='b') }}", ["s.a", "s.b"]),
        ("{% import 'macros.sql' as m %}{{ m.src('a') }}", ["s.a"]),
    ],
)
def test_a_ref_may_be_built_from_constants(text: str, refs: list[str]) -> None:
    assert list(parse(text).refs) == refs
    assert refs[-1] in render(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{% if false %}{{ TaskId }}{% endif %}", "'TaskId' is not defined. Did you mean 'TaskID'?"),
        ("{% for c in 'a' %}{% endfor %}{{ c }}", "'c' is not defined."),
        ("{% macro m() %}{{ gone }}{% endmacro %}", "'gone' is not defined."),
        ("{{ 1|uper }}", "Unknown filter 'uper'. Did you mean 'upper'?"),
        ("{% inclde 'a' %}", "Did you mean 'include'?"),
        ("{% if true %}", "endif"),
        ("'{{1,2},{3,4}}'", "unexpected '}'"),
        ("{{ 1", "has no }}"),
        ("{% verbatim %}", "Add {% endverbatim %}."),
        ("{{ Ref(ENV('M')) }}", "must be known when the project loads"),
        ("{% set ms = [] %}{% do ms.append('s.a') %}{% for m in ms %}{{ Ref(m) }}{% endfor %}", "must be known"),
        ("{% set f = Ref %}", "Ref must be called"),
        ("{{ this(1) }}", "wrong arguments"),
        ("{% set TaskID = 1 %}", "cannot be set"),
        ("{% include 'no.sql' %}", "Cannot include 'no.sql'"),
        ("{% include 'parts/../../x.sql' %}", "not inside the project's folder"),
        ("{% include TaskID %}", "must be known"),
        ("{% import 'macros.sql' halve %}", "Did you mean 'half'?"),
    ],
)
def test_mistakes_are_found_on_loading(text: str, message: str) -> None:
    template = parse('{{ define "profile.yaml" }}a: 1{{ end }}{{ Ref("s.first") }}\n\n' + text)
    [problem] = template.problems
    assert problem.place == Place("m.sql", 3)
    assert message in problem.message
    assert (template.profile, list(template.refs)) == ("a: 1", ["s.first"])


def test_a_link_cannot_lead_out_of_the_project(tmp_path: Path) -> None:
    (tmp_path / "project").mkdir()
    (tmp_path / "project/link").symlink_to(tmp_path)
    [problem] = Templates(tmp_path / "project", str).parse("m.sql", "{% include 'link/x.sql' %}").problems
    assert "not inside" in problem.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ 1 / 0 }}", "divides by zero"),
        ("{% if false %}{% elif Input.dya %}{% endif %}", "There is no 'dya' in this value. Did you mean 'day'?"),
        ("{% for x in 5 %}{% endfor %}", "TypeError"),
        ("{% set x = '1.5' * 2 %}", "Add |float"),
        ("{{ none }}", "cannot be printed"),
        ("{{ Input }}", "|tojson"),
        ("{{ PartitionEnd }}", "only in a partitioned model"),
        ("{{ false && true || true }}", "Add parentheses"),
        ("{{ ''.__class__ }}", "There is no '__class__'"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "more than 50 deep"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "250,000"),
        ("{% set s = 'ab' %}{% for a in range(99) %}{% set s = s ~ s %}{% endfor %}", "10,000,000"),
        ("{% for a in range(999) %}{{ 'a'.ljust(99999) }}{% endfor %}", "10,000,000"),
        ("{{ range(10 ** 30) }}", "at most 100,000"),
        ("{{ 1" + " and 1 or (1" * 12 + ")" * 12 + " }}", "Add parentheses"),
        ("{{ 9 ** (9 ** 9) }}", "1,000 digits"),
        ("{{ [1] * 10 ** 12 }}", "10,000,000"),
        ("{{ 'a'.center(10 ** 12) }}", "10,000,000"),
        ("{{ '%999999999999d'|format(1) }}", "10,000,000"),
    ],
)
def test_rendering_names_the_line(text: str, message: str) -> None:
    error = refusal("{{ this }}\n{# a\n#}\n" + text + "\n{{ this }}", input={"day": 1})
    assert error.startswith("m.sql:4: ")
    assert message in error


def test_an_error_in_another_file_names_both() -> None:
    assert refusal("{% import 'macros.sql' half %}{{ half(0) }}").startswith("macros.sql:2: This divides by zero.")
    assert refusal("{% include 'parts/cols.sql' %}").endswith("(Used by m.sql.)")
    assert "parts/loop.sql -> parts/loop.sql" in refusal("{% include 'parts/loop.sql' %}")


def test_lines_of_sql_lead_back_to_their_source() -> None:
    rendered = parse(
        '{{ define "profile.yaml" }}\na: 1\n{{ end -}}\n\nselect {# a\nb #}\n'
        "{% for extra in ['x\\ny', 'z'] -%}\n  {% include 'parts/cols.sql' %},\n{% endfor -%}\n"
        "{% import 'macros.sql' half %}{{ half(\n1) }}\nend"
    ).render(VALUES)
    places = [(text, str(rendered.place(line))) for line, text in enumerate(rendered.sql.split("\n"), 1) if text]
    assert places == [
        ("select ", "m.sql:5"),
        ("id,", "parts/cols.sql:1"),
        ("x", "parts/cols.sql:2"),
        ("y,", "parts/cols.sql:2"),
        ("id,", "parts/cols.sql:1"),
        ("z,", "parts/cols.sql:2"),
        ("10", "macros.sql:2"),
        ("end", "m.sql:12"),
    ]
    assert rendered.place(99) == Place("m.sql", 12)


@pytest.mark.parametrize("text", ["{}[S]", "S * 2", "'a'.index(S)", "[1]|map(S)|join", "{S: 1}.hunter", "{}.pop(S)"])
def test_errors_hold_no_environment_values(text: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TOKEN", "hunter2")
    reads: list[tuple[str, str]] = []
    error = refusal("{% set S = ENV('TOKEN') %}{{ " + text + " }}", on_env=lambda *read: reads.append(read))
    assert "hunter2" not in error
    assert reads == [("TOKEN", "hunter2")]


def test_a_callback_s_error_passes_through() -> None:
    error = TealError("no connection")

    def fail() -> bool:
        raise error

    with pytest.raises(TealError) as caught:
        render("{{ IsIncremental }}", is_incremental=fail)
    assert caught.value is error


def test_renderings_share_nothing() -> None:
    def one(n: int) -> str:
        text = f"{{% from 'macros.sql' import who %}}{n} {{{{ who }}}} {{{{ Ref('s.t{n}') }}}} {{{{ PartitionStart }}}}"
        return render(text, task_id=f"task{n}", partition=(f"p{n}", ""))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(one, range(40))) == [f"{n} task{n} s.t{n} p{n}" for n in range(40)]


@pytest.mark.slow
def test_parsing_does_not_import_sqlglot() -> None:
    script = (
        "import sys, pathlib; from teal_dagster.templates import Templates;"
        "Templates(pathlib.Path(), str).parse('m', '{{ this }}'); print('sqlglot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def _nested(forms: list[str]) -> Callable[[st.SearchStrategy[str]], st.SearchStrategy[str]]:
    return lambda inner: st.builds(
        lambda form, a, b, c: form.replace("@", a, 1).replace("@", b).replace("?", c),
        st.sampled_from(forms),
        inner,
        inner,
        EXPRESSIONS if "{{ ? }}" in forms else st.just("x"),
    )


ATOMS = ["x", "1", "0.5", "'a'", "''", "none", "[]", "Input", "TaskID", "loop", "forloop", "m", "_ref_slot", "Ref"]
OPERATIONS = ["@(@)", "@[@]", "@[@:]", "@.x", "[@, @]", "{@: @}", "!@", "-@", "@ if @", "@ is defined", "Ref(@)"]
OPERATIONS += [f"@ {sign} @" for sign in ("+", "*", "/", "%", "**", "~", "<", "in", "&&", "||")]
OPERATIONS += ["ENV(@, @)", "range(@)", "@|safe", "@|join:@", "@|slice:@", "@|default:@", "@|split(@)", "@|map(@)"]
EXPRESSIONS = st.recursive(st.sampled_from(ATOMS), _nested(OPERATIONS), max_leaves=4)
TAGS = ["{{ ? }}", "@@", "{% set x = ? %}@", "{% include ? %}", "{% import ? m %}@", "{% set x %}@{% endset %}@"]
TAGS += ["{% if ? %}@{% else %}@{% endif %}", "{% for x in ? %}@{% empty %}@{% endfor %}"]
TAGS += ["{% macro m(x=?) %}@{% endmacro %}@", "{% call m() %}@{% endcall %}", "{% filter upper %}@{% endfilter %}"]
SCRAPS = st.sampled_from(["{{", "}}", "{%", "%}", "{#", "#}", "{{{", "'", "\n", "\r", "-", "$$", "{{ x }}", "raw", "é"])


@pytest.mark.filterwarnings("ignore::SyntaxWarning")  # Python's remark on `1[2:]`
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.recursive(st.just("a") | SCRAPS | st.text(max_size=3), _nested(TAGS), max_leaves=6))
def test_any_text_gives_sql_or_a_project_error(text: str) -> None:
    template = parse("{% set x = 'v' %}" + text)
    try:
        assert type(template.render(VALUES).sql) is str
    except ProjectError as error:
        assert all(1 <= problem.place.line <= text.count("\n") + 1 for problem in error.problems)


@pytest.mark.parametrize(
    "text", ["{{ " + "(" * 999 + ")" * 999 + " }}", "{% for a in 'a' %}" * 30 + "{% endfor %}" * 30]
)
def test_deep_nesting_is_refused(text: str) -> None:
    assert "nests too deeply" in refusal(text)
