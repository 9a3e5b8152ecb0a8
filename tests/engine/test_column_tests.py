"""Column tests compare exactly, on every database."""

from workspace import ref

# Each is a value, what must accept it, and what must not.
ACCEPTED = [
    ("cast(0.3 as decimal(2, 1))", ["0.30", "0.25", "1000"], ["0.25", "0.75", "0.31"]),
    ("cast('0.1000000000000000000001' as decimal(30, 25))", ["0.1000000000000000000001"], ["0.1"]),
    ("1", ["1.0", "2.5", "1e30", "-1"], ["0.6", "1.4", "257", "4294967297"]),
    ("9007199254740993", ["9007199254740993", "1"], ["9007199254740992", "1"]),
    ("cast(0.1 as float)", ["0.1", "2"], ["0.1001"]),
    ("true", ["true"], ["false"]),
    ("'card'", ["card", "l'eau\\"], ["Card", "card ", "cärd"]),
    ("'007'", ["007"], ["7"]),
    ("cast('2024-01-05' as date)", ["2024-01-05 00:00:00"], ["2024-01-05 10:00:00"]),
    ("nullif(1, 1)", ["0.25"], None),
]


def warn(**test):
    return {**test, "severity": "warn"}


def test_accepted_values(anywhere):
    columns, expected = [], {"s.a": "ok"}
    for at, (_, good, bad) in enumerate(ACCEPTED):
        columns.append(
            {"name": f"c{at}", "tests": [{"accepted_values": good}, *[warn(accepted_values=bad)] * bool(bad)]}
        )
        expected |= {f"s.a.c{at}.accepted_values": "ok"} | ({f"s.a.c{at}.accepted_values_2": "warned"} if bad else {})
    values = [f"{value} as {column['name']}" for (value, *_), column in zip(ACCEPTED, columns, strict=True)]
    anywhere.model("s.a", f"select {', '.join(values)}", columns=columns)
    assert anywhere.statuses() == expected


def test_text_is_no_accepted_number(anywhere):
    anywhere.model("s.a", "select 0 as n", columns=[{"name": "n", "tests": [{"accepted_values": ["none"]}]}])
    assert "assets/models/s/a.sql:1: 'accepted_values' has 'none', which is no number" in anywhere.run(status=1)


def test_unique_and_references(anywhere):
    loose = " collate nocase" * (anywhere.connections["default"]["type"] == "duckdb")
    long = "x" * 1100
    texts = " union all ".join(f"select '{one}'{loose} as t" for one in ("a", "A", "a ", long + "1", long + "2"))
    columns = [{"name": "t", "tests": ["unique", "not_null"]}, {"name": "u", "tests": [warn(unique=True)]}]
    anywhere.model("s.texts", f"select t, 'u' as u from ({texts}) as q", columns=columns)
    anywhere.model("s.parent", f"select 'a'{loose} as t, cast(0.2 as decimal(2, 1)) as d, 1 as n")
    children = {
        "same": ("'a'", "t", "ok"),
        "upper": ("'A'", "t", "warned"),
        "padded": ("'a '", "t", "warned"),
        "wider": ("cast(0.2 as decimal(5, 3))", "d", "ok"),
        "finer": ("cast(0.21 as decimal(5, 3))", "d", "warned"),
        "whole": ("cast(1 as decimal(5, 3))", "n", "ok"),
        "fraction": ("cast(1.2 as decimal(5, 3))", "n", "warned"),
        "digits": ("'1'", "n", "ok"),
        "rounded": ("'1.2'", "n", "warned"),
    }
    columns = [
        {"name": f"c_{name}", "tests": [warn(references=f"s.parent.{key}")]} for name, (_, key, _) in children.items()
    ]
    values = ", ".join(f"{value} as c_{name}" for name, (value, *_) in children.items())
    anywhere.model("s.child", f"select {values} from {ref('s.parent')}", columns=columns)
    assert {name: status for name, status in anywhere.statuses().items() if name.count(".") > 1} == {
        "s.texts.t.unique": "ok",
        "s.texts.t.not_null": "ok",
        "s.texts.u.unique": "warned",
        **{f"s.child.c_{name}.references": status for name, (*_, status) in children.items()},
    }


def test_a_column_test_that_does_not_block_may_refer_downstream_and_fails_the_run(duck):
    tests = [{"references": "s.orders.id", "blocking": False}]
    duck.model("s.items", "select * from (values (1), (2)) t(id)", columns=[{"name": "id", "tests": tests}])
    duck.model("s.orders", f"select id from {ref('s.items')} where id = 1")
    assert "s.items.id.references" in duck.run(status=3)
    assert duck.sql("select id from s.orders") == [(1,)]
