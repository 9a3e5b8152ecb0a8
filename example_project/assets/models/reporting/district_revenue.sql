{{ define "profile.yaml" }}
description: Revenue by month and district. `mart.daily_revenue` is in the other database, so `Ref` copies it here.
connection: reporting
primary_key_fields: [month, district]
{{ end }}

select
    cast(date_trunc('month', trip_date) as date) as month,
    district,
    cast(sum(trips) as integer) as trips,
    cast(sum(revenue) as decimal(12, 2)) as revenue
from {{ Ref("mart.daily_revenue") }}
group by month, district
