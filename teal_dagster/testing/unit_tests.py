"""Users' unit tests, on a backend."""

from __future__ import annotations

from teal_dagster.testing.bench import Bench, ref

_TESTS = """
- name: joins
  model: s.revenue
  now: 2024-03-01 12:00:00
  given:
    s.orders: [{shop: "o'b\\\\", total: 0.10}, {shop: "o'b\\\\", total: 0.20}, {total: 5}]
    raw.shops: |
      shop,is_open
      o'b\\,true
  expect:
    - {shop: "o'b\\\\", revenue: 0.3, today: 2024-03-01, seen: 2024-03-01T12:00:00Z}
    - {revenue: 5, today: 2024-03-01, seen: 2024-03-01 12:00:00}
- name: merges
  model: s.latest
  given: {raw.feed: "select 2 as id, 'new' as v union all select 3, 'new'", this: [{id: 1, v: kept}, {id: 2, v: old}]}
  expect: [{id: 1, v: kept}, {id: 2, v: new}, {id: 3, v: new}]
- name: leaves_out
  model: s.latest
  given: {raw.feed: [{id: 1}]}
  expect: [{id: 1, v: null}]
- name: rounds_nothing
  model: s.revenue
  given: {s.orders: [{total: 0.3}], raw.shops: []}
  expect: [{revenue: 0.301}]
- {name: repeats, model: s.latest, given: {raw.feed: [{id: 1}, {id: 1}], this: [{id: 1}]}, expect: []}
- {name: forgets, model: s.revenue, given: {s.orders: []}, expect: []}
"""


class UnitTestTests:
    def test_unit_tests_read_only_given_rows_and_leave_nothing(self, project: Bench) -> None:
        project.model(
            "s.orders", "select concat(shop, 'long enough') as shop, cast(1 as decimal(9, 2)) as total from raw.shops"
        )
        project.model(
            "s.revenue",
            "select shops.shop as shop, sum(orders.total) as revenue, current_date as today, now() as seen "
            f"from {ref('s.orders')} left join raw.shops on shops.shop = orders.shop group by shops.shop",
        )
        project.model(
            "s.latest", "select id, v from raw.feed", "incremental", strategy="merge", primary_key_fields=["id"]
        )
        project.outside("raw.shops", "select 'stored' as shop")
        project.write("assets/unit_tests/all.yaml", _TESTS)
        with project.session() as session:
            before = session.relations()
        output = project.cli("test", "--unit", status=2)
        passed = [line.split()[1] for line in output.splitlines() if line.startswith("ok")]
        assert passed == ["joins", "merges", "leaves_out"], output
        assert all(text in output for text in ("0.301", "NULL or repeated", "reads raw.shops")), output
        with project.session() as session:
            assert session.relations() == before
