- name: adds_only_new_orders
  model: dds.sales
  given:
    staging.orders:
      - {order_id: 1, quantity: 9, unit_price: 4.20}
      - {order_id: 2, quantity: 3, unit_price: 1.80}
    this:
      - {order_id: 1, total: 4.20}
  expect:
    - {order_id: 1, total: 4.20}
    - {order_id: 2, total: 5.40}
