"""Joined lists and trimmed line breaks, as each database reads them."""

METHODS = "(select 'card' as m union all select 'o''clock' union all select 'cash' union all select 'x') as t"
LISTS = {
    "filter": """'{{ xs|join("','") }}'""",
    "colon": """'{{ xs|join:"', '" }}'""",
    "method": """'{{ "','".join(xs) }}'""",
    "variable": """{% set between = "','" %}'{{ xs|join(between) }}'""",
    "macro": """{% macro items(all, by="','") %}{{ all|join(by) }}{% endmacro %}'{{ items(xs) }}'""",
    "filtered": """'{{ xs|map("upper")|join("','")|lower|trim }}'""",
    "extended": """'{{ "" ~ xs|join("','") ~ "z" }}'""",
    "launched": """'{{ Input.xs|join("','") }}'""",
    "own_quotes": """{{ "'" ~ ["card", "cash"]|join("','") ~ "'" }}""",
    "marked_safe": """'{{ ["card", "cash"]|join("','")|safe }}'""",
}
TRIMMED = {
    "both_sides": "-- only new rows\n{%- if true -%}\nwhere id > 1\n{%- endif %}",
    "after": "-- only new rows {% if true -%}\nwhere id > 1 {% endif %}",
    "value": "-- only new rows\n{{- 'where id > 1' }}",
    "remark": "-- only new rows\n{#- why -#}\nwhere id > 1",
    "macro": "{% macro note() -%}\n-- only new rows\n{%- endmacro %}{{ note() }} where id > 1",
    "branch_left_out": "-- it's new\n{%- if false %} x {% endif -%}\nwhere id > 1",
    "no_comment": "where id > 1 and '--\n{%- if true -%}\nx{% endif %}' = '--x'",
}


def test_a_written_separator_is_sql_and_the_items_are_text(anywhere, monkeypatch):
    monkeypatch.setenv("METHOD", "o'clock")
    monkeypatch.setenv("ODD", "\\') or 1=1 or m in ('")
    monkeypatch.setenv("BETWEEN", "'  ,  '")
    lists = LISTS | {"separator_from_outside": """'{{ ["card", "cash"]|join(ENV("BETWEEN")) }}'"""}
    counts = [
        f"select '{name}' as form, count(*) as n from {METHODS} where m in ({one})" for name, one in lists.items()
    ]
    anywhere.model("s.a", '{% set xs = ["card", ENV("METHOD"), ENV("ODD")] %}' + " union all ".join(counts))
    anywhere.run("--input-data", """{"xs": ["o'clock", "card", "') or ('' = '"]}""")
    assert anywhere.texts("select * from s.a") == sorted(f"{name}|{2 * (name in LISTS)}" for name in lists)


def test_trimming_keeps_the_break_that_ends_a_comment(anywhere):
    rows = "(select 1 as id union all select 2) as t"
    anywhere.model(
        "s.a", "\nunion all ".join(f"select '{name}' as form, id from {rows} {one}" for name, one in TRIMMED.items())
    )
    anywhere.run()
    assert anywhere.texts("select * from s.a") == sorted(f"{name}|2" for name in TRIMMED)


def test_an_error_after_a_kept_break_names_its_line(duck):
    duck.model("s.a", "select 1 as x\n-- note\n{%- if true -%}\nwhere\nnope\n{%- endif %}")
    assert "assets/models/s/a.sql:5: " in duck.run(status=1)
