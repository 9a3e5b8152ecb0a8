"""Templates: a printed value stays where the template put it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import duckdb
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

from teal_dagster.errors import ProjectError
from teal_dagster.templates import Templates, Values

PRELUDE = (
    "{% macro quoted(x) %}'{{ x }}'{% endmacro %}{% macro bare(x) %}{{ x }}{% endmacro %}"
    "{% set v = Input.v %}{% set own = this %}"
)
TEXTS = st.lists(st.sampled_from([*"'\"\\$`*/-;\n\r aeé1", "$$", "$t$", "*/", "/*", "--"]), max_size=6).map("".join)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def render(text: str, value: object, dialect: str = "duckdb") -> str:
    """Render with `value` as both `v`, which the launcher supplies, and `own`, which it does not."""
    values = Values(dialect, str(value), str, bool, str, str(value), "", "", input={"v": value})
    return Templates(Path(), lambda file: "{{ v }}").parse("m.sql", PRELUDE + text).render(values).sql


@pytest.fixture(scope="module")
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect() as connection:
        yield connection


@pytest.mark.parametrize(
    "text",
    [
        "'{{ v }}'",
        "e'{{ v }}'",
        "/* ' */ -- \"\n '{{ own }}'",
        "{{ quoted(v) }}",
        "{{ quoted(v)|safe }}",
        "{{ quoted(own)|trim }}",
        "'{{ bare(bare(v)) }}'",
        "'{{ bare(v) ~ '' }}'",
        "{{ quoted(bare(v)[:99]) }}",
        "'{% include 'v.sql' %}'",
        "{% set s %}'{{ v }}{% endset %}{{ s }}'",
        "E'{% for c in v %}{{ c }}{% endfor %}'",
    ],
)
@quick
@given(value=TEXTS)
def test_a_string_holds_any_value(database: duckdb.DuckDBPyConnection, text: str, value: str) -> None:
    assert database.execute(render(f"select {text}, 7", value)).fetchall() == [(value, 7)]


@quick
@given(value=TEXTS)
def test_a_quoted_name_holds_any_value(database: duckdb.DuckDBPyConnection, value: str) -> None:
    assert database.execute(render('select 1 as "c{{ v }}"', value)).description[0][0] == "c" + value


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$${{ v }}$$", "@"),
        ("$t$${{ v }}u{{ v }}$t$", "$@u@"),
        ("'a' -- {{ v }} b\n", "a"),
        ("'a' /*{{ v }}*/", "a"),
        ("'a' /* /* *{{ v }}{{ v }} */ {{ v }} */", "a"),
    ],
)
@quick
@given(value=TEXTS)
def test_a_value_stays_inside_or_is_refused(
    database: duckdb.DuckDBPyConnection, text: str, result: str, value: str
) -> None:
    try:
        sql = render(f"select {text}, 7", value)
    except ProjectError:
        assert set(value) & set("$*/\n\r")
    else:
        assert database.execute(sql).fetchall() == [(result.replace("@", value), 7)]


@quick
@given(number=st.integers(-99, 99))
def test_a_negative_number_makes_no_comment(database: duckdb.DuckDBPyConnection, number: int) -> None:
    sql = render("select 1-{{ v }}, 1-{{ own }}, '-{{ v }}'", number)
    assert database.execute(sql).fetchall() == [(1 - number, 1 - number, f"-{number}")]


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "clickhouse", "bigquery", "snowflake"])
@quick
@given(value=TEXTS)
def test_other_dialects_read_the_value_back(dialect: str, value: str) -> None:
    assert [token.text for token in sqlglot.tokenize(render("'a{{ v }}' 7", value, dialect), dialect)] == [
        "a" + value,
        "7",
    ]


@pytest.mark.parametrize(
    ("dialect", "text", "value", "sql"),
    [
        ("mysql", '`{{ v }}` "{{ v }}"', '`"\\', '```"\\` "`""\\\\"'),
        ("mysql", "1--'{{ v }}'", "'", "1--''''"),
        ("postgres", "date'{{ v }}' U&'{{ v }}'", "\\", "date'\\' U&'\\\\'"),
        ("postgres", "do $$ begin perform '{{ v }}'; end $$", "'", "do $$ begin perform ''''; end $$"),
        ("duckdb", "a$$b '{{ v }}'", "'", "a$$b ''''"),
        ("duckdb", "{{ own }} '{{ v }}'", "'x'", "'x' '''x'''"),
        ("duckdb", "'{{ own|safe|upper }}' '{{ own ~ own|safe }}'", "a','", "'A','' 'a'',''a',''"),
        ("duckdb", '{{ "\'" ~ own|safe ~ "\'" }}', "a", "'a'"),
        ("duckdb", "'{{ bare(own)|safe }}'", "a','b", "'a','b'"),
        ("duckdb", "t_{{ v }} {{ v|upper }}", "día_1", "t_día_1 DÍA_1"),
        ("duckdb", "{{ v }} {{ v * 2 }}", 1.25, "1.25 2.5"),
        ("duckdb", "{{ Input.w|default:'a > 1' }} {{ {'k': 'b c'}[v] }}", "k", "a > 1 b c"),
        ("duckdb", "'{{ v|tojson }}' {{ v.items }}", {"items": 1, "a": "'"}, """'{"items": 1, "a": "''"}' 1"""),
    ],
)
def test_escapes(dialect: str, text: str, value: object, sql: str) -> None:
    assert render(text, value, dialect) == sql


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$${{ own }}$$", "a$"),
        ("/* *{{ own }}/ */", ""),
        ("$t$ ${{ own }}$ $t$", "t"),
        ("/* {{ own }}*/", "/"),
        ("-- {{ own }}", "a\rb"),
        ("e'\\{{ own }}'", "'"),
        ("e'a'\n'{{ own }}'", "\\"),
        ("'{{ own }}", "'"),
        ("'{{ own }}'", "\0"),
        ("{{ v }}'\\'", "e"),
        ("${{ v }}$", "t"),
        ("do $$ {{ v }} $$", "a b"),
        ("{{ '1-' ~ v }}", -1),
        ("{{ '%c'|format(v + 1) }}", 58),
        ("{{ v }}", ""),
        ("{{ v }}", "a\n"),
    ],
)
def test_refuses(text: str, value: object) -> None:
    with pytest.raises(ProjectError, match=r"m\.sql:\d: (This value|The string)"):
        render(text, value, "postgres")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{{{{ {expression} }}}}"
            for expression in (
                *("TaskID", "InstanceName()", "v|safe", "v|upper", "v ~ ''", "'' + v", "v[1:]", "v[1]", "v.strip()"),
                *("v|split:'x'|first", "[v]|join", "''.join([v])", "'{}'.format(v)", "'%s' % v", "'x'|replace('x', v)"),
                *("bare(v)", "bare(v)|lower", "bare(v)[1:]", "bare(v).lower()", "[bare(v)]|join", "ENV('UNSET_', v)"),
                *("v|list|sort|first", "Input.values()|last", "Input|tojson", "[v]", "v|string", "v or 1", "v|reverse"),
                *("'{0.x}'.format(namespace(x=v))", "[v]|map('lower')|max", "'a'|safe ~ v", "dict(k=v).k"),
            )
        ),
        "{% for c in v reversed %}{{ c }}{% endfor %}",
        "{% set a, b, c = bare(v) %}{{ b }}",
        "{% set xs = [] %}{% do xs.extend(v) %}{{ xs|join }}",
        "{% set s|upper %}{{ v }}{% endset %}{{ s }}",
        "{% filter lower %}{{ v }}{% endfilter %}",
        "{% include 'v.sql' %}",
    ],
)
def test_what_the_launcher_supplies_must_be_plain(text: str) -> None:
    with pytest.raises(ProjectError, match="plain word or number"):
        render(text, "a;b")
    assert ";" in render(f"'{text}'", "a;b")
