{{ define "profile.yaml" }}
description: One row for each order. A run appends the new ones.
materialization: incremental
primary_key_fields: [order_id]
columns:
  - name: total
    description: Quantity times unit price.
    tests: [not_null]
{{ end }}

select order_id, ordered_on, product, quantity * unit_price as total
from {{ Ref("staging.orders") }}
{% if IsIncremental() %}
where order_id > (select max(order_id) from {{ this() }})
{% endif %}
