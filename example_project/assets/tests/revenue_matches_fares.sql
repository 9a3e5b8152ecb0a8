{{ define "profile.yaml" }}
description: The daily revenue adds up to the fares. No model lists this test, so it checks the last one it refers to.
{{ end }}

select fares.total as fares, revenue.total as revenue
from (select sum(fare) as total from {{ Ref("dds.fact_trips") }}) as fares
cross join (select sum(revenue) as total from {{ Ref("mart.daily_revenue") }}) as revenue
where fares.total is distinct from revenue.total
