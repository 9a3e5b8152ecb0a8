"""`show` of a test whose failing rows were rolled back."""

from teal_dagster.testing.bench import ref

NEGATIVE = f"select * from {ref('s.a')} where total < 0"
NOT_NULL = [{"name": "total", "tests": ["not_null"]}]


def test_show_prints_the_rows_that_blocked_until_the_test_passes(anywhere, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-xyzzy")
    anywhere.test("s.positive", NEGATIVE, blocking=True)
    anywhere.model("s.a", "select 5 as total, 'fine' as note")
    anywhere.run()
    anywhere.model("s.a", """select -4711 as total, 'it''s é {{ ENV("API_TOKEN", "") }}' as note""")
    anywhere.run(status=1)
    shown = anywhere.cli("show", "s.positive")
    assert "1 failing row blocked s.a at " in shown
    assert shown.splitlines()[-1] == "-4711  it's é ***"
    assert "hunter2" not in str(anywhere.texts("select state from _teal.models"))
    assert "-4711" not in anywhere.cli("show", "s.positive", "--query")
    # The model is up to date again, so only the test has to run.
    anywhere.model("s.a", "select 5 as total, 'fine' as note")
    anywhere.run("--changed")
    assert anywhere.cli("show", "s.positive").split() == ["total", "note", "-----", "----"]


def test_the_sample_is_bounded_and_lapses_when_the_model_is_published_untested(duck):
    duck.test("s.positive", NEGATIVE, blocking=True)
    duck.model("s.a", "select -1 - i as total from range(500) t(i)")
    duck.run(status=1)
    shown = duck.cli("show", "s.positive", "--offset", "8")
    assert "500 failing rows blocked s.a" in shown
    assert "Only the first 10 were kept" in shown
    assert shown.split()[-3:] == ["-----", "-9", "-10"]
    duck.model("s.a", "select -777 as total")
    duck.run("--with-tests=false")
    assert duck.cli("show", "s.positive").split() == ["total", "-----", "-777"]


def test_a_python_asset_that_was_never_built_and_a_test_of_two_models(duck):
    frame = "import pyarrow as pa\nreturn pa.table({'id': [41, 42], 'total': [1, None]})"
    duck.python("s.made", frame, columns=NOT_NULL)
    duck.run(status=1)
    assert duck.cli("show", "s.made.total.not_null").split()[-2:] == ["42", "NULL"]
    duck.test("s.positive", "select * from {{ this() }} where total < 0", blocking=True)
    for name, total in [("t.a", 1), ("t.b", -2), ("t.c", 3)]:
        duck.model(name, f"select {total} as total", tests=[{"name": "s.positive"}])
    duck.run("--select", "t.*", status=1)
    shown = duck.cli("show", "s.positive")
    assert ("blocked t.b" in shown, shown.split()[-1]) == (True, "-2")
