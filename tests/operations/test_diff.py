"""`diff`, against a plain oracle."""

import json
import random
from collections import Counter


def values(rows):
    cells = (", ".join("null" if one is None else repr(one) for one in row) for row in rows)
    return f"select id::int as id, v::text as v, n::int as n from (values ({'), ('.join(cells)})) as t(id, v, n)"


def diff(ws, *args):
    return json.loads(ws.cli("diff", *args, "--format", "json"))["tables"][0]


def test_random_tables(ws):
    chance, cases = random.Random(17), []
    for number in range(8):
        keys = [None, *range(6)] * (2 if number == 7 else 1)
        sides = [
            [
                (key, chance.choice(["a", "A", "", None]), chance.choice([1, None]))
                for key in chance.sample(keys, len(keys) - 2)
            ]
            for _ in "ab"
        ]
        for name, rows in zip("ab", sides, strict=True):
            ws.model(f"s.{name}{number}", values(rows))
        cases.append(sides)
    ws.run()
    for number, (old, new) in enumerate(cases):
        whole, keyed = (diff(ws, f"s.a{number}", f"s.b{number}", *key) for key in ([], ["--key", "id"]))
        counts = (Counter(old) - Counter(new)).total(), (Counter(new) - Counter(old)).total()
        assert (whole["removed_rows"], whole["added_rows"], bool(whole["added_examples"])) == (*counts, bool(counts[1]))
        if number == 7:
            assert keyed == {**whole, "notes": ["The key (id) is not unique, so whole rows were compared."]}
            continue
        old, new = ({row[0]: row for row in rows} for rows in (old, new))
        changed = [key for key in old.keys() & new.keys() if old[key] != new[key]]
        by_column = Counter(
            name for key in changed for at, name in ((1, "v"), (2, "n")) if old[key][at] != new[key][at]
        )
        assert (keyed["removed_rows"], keyed["added_rows"]) == (
            len(old.keys() - new.keys()),
            len(new.keys() - old.keys()),
        )
        assert (keyed["changed_rows"], keyed["changes_by_column"]) == (len(changed), by_column)
        assert {one["key"]["id"] for one in keyed["changed_examples"]} == {
            key if key is None else str(key) for key in changed
        }


def test_markdown_keeps_values_as_text_and_a_secret_masked(duck, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "tok-4711-abcdef")
    duck.model("s.a", "select 1 as id, 'x' as v, 1 as n", primary_key_fields=["id"])
    duck.model("s.b", "select 1 as id, '<b>@all|`x`' || chr(10) || '{{ ENV(\"API_TOKEN\") }}' as v, 1.0 as n")
    duck.run()
    output = duck.cli("diff", "s.a", "s.b", "--format", "markdown", "--exit-code", status=3)
    assert "| `1` | `v` | `x` | ``<b>@all\\|`x`\\n***`` |" in output
    assert "Column retyped: `n`, `INTEGER` -> `DECIMAL(2,1)`" in output
    assert "no column of s.b" in duck.cli("diff", "s.a", "s.b", "--key", "nope", status=1)
    assert "--env" in duck.cli("diff", status=2)
